package io.batchbus.server.order;

import io.batchbus.BatchbusException;
import io.batchbus.planner.draw.Quotas;
import io.batchbus.planner.plan.Action;
import io.batchbus.planner.plan.Demand;
import io.batchbus.planner.plan.Plan;
import io.batchbus.planner.shard.NodeRanks;
import io.batchbus.planner.shard.NodeSharding;
import io.batchbus.protocol.EpochInfo;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.ProtocolException;
import io.batchbus.protocol.StreamInfo;
import io.batchbus.server.source.BlockPreparer;
import io.batchbus.server.source.EpochContent;
import io.batchbus.server.source.SourceEvent;
import io.batchbus.server.source.SourceSamples;
import io.batchbus.source.IndexedSource;
import io.batchbus.source.Pieces;
import io.batchbus.source.SampleRandom;
import io.batchbus.source.TicketSampler;
import io.batchbus.spec.StreamSettings;
import io.batchbus.text.Units;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalLong;

/**
 * One node's part of a job on several. The planner hands out the tickets of a {@link NodeSharding},
 * and its passes carry that sharding's number in their upper half. This class stands in front of
 * the source, and turns tickets into samples. Every ticket gets a row, so that all nodes take the
 * same steps: a block with a bad sample is made again with a repeat.
 */
public final class ShardedOrder implements SampleOrder, BlockPreparer {
  /**
   * In place of its sample, a row has its place in the job's order: the samples that all nodes have
   * had after it, times this. Clients store places as bits, so stored states fix the factor.
   *
   * <p>A place means nothing without its order. So all places are odd in an order that skips the
   * source's windows, and an epoch resumes in the order that it began in, whatever the server would
   * now choose. Stored states of any other order have even places, and odd ones only for repeats.
   */
  private static final int PLACES_PER_SAMPLE = 2;

  private static final long MAX_SAMPLES = Integer.MAX_VALUE / PLACES_PER_SAMPLE;

  private static final int MAX_GLOBAL_BATCH = 1 << 20;
  private static final long PASSES = 1L << 32;

  private record NumberedSharding(long number, NodeSharding sharding) {}

  /** A block as the planner ordered it, and the samples that are in its rows. */
  private record ShardedBlock(
      Action.Prepare order,
      NodeSharding sharding,
      List<NodeSharding.Slot> slots,
      List<Long> samples) {}

  private final SourceSamples source;
  private final BlockPreparer inner;
  private final NodeRanks node;
  private final StreamSettings settings;
  private final Plan whole;
  private final Optional<Pieces> windows;
  private final Map<Integer, NumberedSharding> byGroup = new HashMap<>();
  private final Map<Integer, ShardedBlock> byBlock = new HashMap<>();

  private final BitSet bad = new BitSet();
  private long nextNumber;

  public ShardedOrder(
      Plan whole, SourceSamples source, BlockPreparer inner, StreamSettings settings) {
    this.whole = whole;
    this.source = source;
    this.inner = inner;
    this.settings = settings;
    windows = source.indexed.flatMap(IndexedSource::pieces).filter(pieces -> pieces.windows() > 1);
    node = settings.ranks().orElseThrow();
    if (whole.samples() > MAX_SAMPLES) {
      throw new BatchbusException(
          "a job on several nodes may have %s. Split the source"
              .formatted(Units.count(MAX_SAMPLES, "sample")));
    }
  }

  @Override
  public Plan plan() {
    return settings
        .plan(
            source.sources().isEmpty() ? ticketsFor(whole.samples()) : MAX_SAMPLES,
            whole.rowsPerBlock(),
            Plan.Passes.FIXED,
            Plan.Cutting.ROWS,
            whole.maxBlocks(),
            whole.minAhead())
        .with(Optional.empty(), whole.bucketBatches());
  }

  private long ticketsFor(long samples) {
    return Math.ceilDiv(samples, node.world()) * node.ranks();
  }

  private long lengthOf(EpochContent content) {
    return content.length().orElse((int) whole.samples());
  }

  /** Bucketing sorts each rank's rows of some steps, so its order depends on the size of a step. */
  @Override
  public EpochInfo epochInfo(EpochContent content, int batchSize) {
    EpochInfo all = source.epochInfo();
    String buckets =
        whole.bucketBatches() == 0
            ? ""
            : ", bucketed for %d ranks with batches of %d%s"
                .formatted(node.world(), batchSize, node.localises() ? " by locality" : "");
    return new EpochInfo(
        false,
        all.shuffled(),
        true,
        OptionalLong.of(sizeOf(content).samples()),
        all.batches(),
        all.batchSize(),
        false,
        "%s, in the fixed order of seed %d%s".formatted(all.identity(), settings.seed(), buckets));
  }

  public StreamInfo.Shard shard(EpochContent content) {
    return new StreamInfo.Shard(
        node.firstRank(), node.ranks(), node.world(), lengthOf(content), node.localises());
  }

  @Override
  public Frame.EpochSize sizeOf(EpochContent content) {
    long length = lengthOf(content);
    if (length > MAX_SAMPLES) {
      throw ProtocolException.refusal(
          "an epoch on several nodes may have %s. Shorten it"
              .formatted(Units.count(MAX_SAMPLES, "sample")));
    }
    return new Frame.EpochSize(ticketsFor(length), length, 0, source.size());
  }

  @Override
  public void check(Frame.Attach request) {
    if (request.group().size() != node.ranks()) {
      throw ProtocolException.refusal(
          "the stream is for the ranks %s of a job on several nodes, and this group has %s. Serve another for it"
              .formatted(node, Units.count(request.group().size(), "rank")));
    }
    if (request.slicing().offset() != 0 || request.slicing().reorderSeed() != 0) {
      throw ProtocolException.refusal(
          "a job on several nodes follows a fixed order. Leave offset and reorder out");
    }
    int stepRows =
        (int) Math.min(Integer.MAX_VALUE, (long) Math.max(1, request.batchSize()) * node.ranks());
    if (plan().blocksAhead(stepRows) < Math.min(plan().samples(), plan().chunkRows(stepRows))) {
      throw ProtocolException.refusal(
          "on several nodes, bucket_by sorts %d steps at a time, and those take over a quarter of the stream's memory. Raise --memory, or lower the batch size"
              .formatted(whole.bucketBatches()));
    }
    if (node.localises() && (long) request.batchSize() * node.world() > MAX_GLOBAL_BATCH) {
      throw ProtocolException.refusal(
          "--locality takes global batches of up to %s. Lower the batch size"
              .formatted(Units.count(MAX_GLOBAL_BATCH)));
    }
  }

  @Override
  public Demand demand(Request request) {
    BitSet had = request.begin().hasMarks() ? new BitSet() : request.had();
    long pass = request.begin().leastPass();
    long through = Math.max(0, had.length() - 1) / PLACES_PER_SAMPLE;
    if (through > lengthOf(request.content()) || pass >= PASSES) {
      throw ProtocolException.refusal(
          "the state is past the end of this job's samples. Check that it is for this subset");
    }
    int stepRounds = node.localises() ? Math.max(1, request.batchSize()) : 1;
    boolean isUniform =
        had.isEmpty()
            ? whole.pieces().isEmpty()
            : had.stream().allMatch(place -> place % PLACES_PER_SAMPLE == 1);
    NodeSharding.Key key =
        new NodeSharding.Key(
            request.content().subset(),
            request.content().draws(),
            stepRounds,
            through % ((long) stepRounds * node.world()),
            isUniform && windows.isPresent());
    NumberedSharding numbered =
        byGroup.values().stream()
            .filter(each -> each.sharding.key.equals(key))
            .findAny()
            .orElseGet(
                () ->
                    new NumberedSharding(
                        nextNumber++,
                        new NodeSharding(whole.with(windows), node, key, this::holder)));
    byGroup.put(request.group(), numbered);
    int next = (int) numbered.sharding.ticketAfter(through);
    int end = (int) numbered.sharding.tickets();
    long chunkRows = whole.chunkRows(Math.max(1, request.batchSize()) * node.ranks());
    int done = chunkRows == 0 || next == end ? 0 : (int) (next % chunkRows);
    BitSet tickets = new BitSet();
    tickets.set(next - done, end);
    return new Demand(
        Optional.of(tickets),
        numbered.number * PASSES + pass,
        Optional.empty(),
        Optional.of(new Demand.Chunks(node.ranks(), SampleRandom.hash(settings.seed(), pass), done))
            .filter(_ -> chunkRows > 0));
  }

  private int holder(int sample) {
    return source.indexed.map(indexed -> indexed.holder(sample)).orElse(0);
  }

  @Override
  public void forget(int group) {
    byGroup.remove(group);
  }

  @Override
  public void submit(Action.Prepare order) {
    NodeSharding sharding =
        byGroup.values().stream()
            .filter(each -> each.number == order.pass() / PASSES)
            .findAny()
            .orElseThrow()
            .sharding;
    long pass = order.pass() % PASSES;
    inner.foresee(sharding.foreseen(pass, order.samples()));
    prepare(
        order,
        sharding,
        order.samples().stream().map(ticket -> sharding.slot(pass, ticket)).toList());
  }

  private void prepare(Action.Prepare order, NodeSharding sharding, List<NodeSharding.Slot> slots) {
    Optional<TicketSampler> sampler = sharding.key.draws().map(Quotas::tickets);
    List<Long> samples =
        slots.stream()
            .map(
                slot ->
                    sampler.isPresent() || source.isWeighted
                        ? slot.sample()
                        : goodFrom(slot.sample(), sharding))
            .toList();
    byBlock.put(order.block(), new ShardedBlock(order, sharding, slots, samples));
    inner.submit(new Action.Prepare(order.block(), order.pass() % PASSES, samples, 0, sampler));
  }

  private long goodFrom(long first, NodeSharding sharding) {
    return sharding
        .goodFrom(first, sample -> bad.get((int) sample))
        .orElseThrow(ShardedOrder::allBad);
  }

  private static BatchbusException allBad() {
    return new BatchbusException("every sample of a job is bad. Mend them");
  }

  @Override
  public List<SourceEvent> poll(long nowNs) {
    List<SourceEvent> events = new ArrayList<>();
    for (SourceEvent event : inner.poll(nowNs)) {
      if (event instanceof SourceEvent.Skipped skipped) {
        bad.set((int) skipped.sample());
      } else if (event instanceof SourceEvent.Recovered(long sample)) {
        bad.clear((int) sample);
      }
      if (!(event instanceof SourceEvent.Prepared block)) {
        events.add(event);
        continue;
      }
      ShardedBlock sharded = blockOf(block.order().block());
      if (block.rows() < sharded.slots.size()) {
        if (sharded.sharding.key.draws().isPresent()) {
          throw allBad();
        }
        prepare(sharded.order, sharded.sharding, sharded.slots);
      } else {
        events.add(
            new SourceEvent.Prepared(
                sharded.order,
                sharded.order.samples(),
                block.offset(),
                block.rows(),
                false,
                block.bucketKey()));
      }
    }
    return events;
  }

  @Override
  public Frame.Offer translate(Frame.Offer offer) {
    ShardedBlock sharded = blockOf(offer.block());
    List<Integer> places = new ArrayList<>();
    List<Integer> padding = new ArrayList<>();
    for (int row : offer.picks()) {
      long through = sharded.sharding.through(offer.samples().get(places.size()));
      NodeSharding.Slot slot = sharded.slots.get(row);
      places.add(PLACES_PER_SAMPLE * (int) through + (sharded.sharding.key.skipsWindows() ? 1 : 0));
      if (slot.isRepeat() || sharded.samples.get(row) != slot.sample()) {
        padding.add(row);
      }
    }
    return new Frame.Offer(
        offer.epoch(),
        offer.block(),
        offer.offset(),
        offer.rows(),
        offer.pass() % PASSES,
        offer.remaining(),
        offer.viewable(),
        offer.picks(),
        places,
        padding);
  }

  private ShardedBlock blockOf(int block) {
    return Objects.requireNonNull(byBlock.get(block));
  }
}
