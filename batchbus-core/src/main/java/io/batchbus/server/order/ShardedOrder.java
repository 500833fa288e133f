package io.batchbus.server.order;

import io.batchbus.BatchbusException;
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
import io.batchbus.server.source.SourceEvent;
import io.batchbus.server.source.SourceSamples;
import io.batchbus.source.IndexedSource;
import io.batchbus.source.Pieces;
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
    return settings.plan(
        ticketsFor(whole.samples()),
        whole.rowsPerBlock(),
        Plan.Passes.FIXED,
        Plan.Cutting.ROWS,
        whole.maxBlocks(),
        whole.minAhead());
  }

  private long ticketsFor(long samples) {
    return Math.ceilDiv(samples, node.world()) * node.ranks();
  }

  private long sizeOf(Optional<BitSet> subset) {
    return subset.map(BitSet::cardinality).orElse((int) whole.samples());
  }

  @Override
  public EpochInfo epochInfo(Optional<BitSet> subset) {
    EpochInfo all = source.epochInfo();
    return new EpochInfo(
        false,
        all.shuffled(),
        true,
        OptionalLong.of(ticketsFor(sizeOf(subset))),
        all.batches(),
        all.batchSize(),
        false,
        "%s, in the fixed order of seed %d".formatted(all.identity(), settings.seed()));
  }

  public StreamInfo.Shard shard(Optional<BitSet> subset) {
    return new StreamInfo.Shard(
        node.firstRank(), node.ranks(), node.world(), sizeOf(subset), node.localises());
  }

  @Override
  public long missing(Optional<BitSet> subset) {
    return 0;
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
    if (node.localises() && (long) request.batchSize() * node.world() > MAX_GLOBAL_BATCH) {
      throw ProtocolException.refusal(
          "--locality takes global batches of up to %s. Lower the batch size"
              .formatted(Units.count(MAX_GLOBAL_BATCH)));
    }
  }

  @Override
  public Demand demand(Request request) {
    long through = request.had().map(places -> (places.length() - 1) / PLACES_PER_SAMPLE).orElse(0);
    if (through > sizeOf(request.subset()) || request.leastPass() >= PASSES) {
      throw ProtocolException.refusal(
          "the state is past the end of this job's samples. Check that it is for this subset");
    }
    int stepRounds = node.localises() ? Math.max(1, request.batchSize()) : 1;
    boolean isUniform =
        request
            .had()
            .filter(places -> !places.isEmpty())
            .map(places -> places.stream().allMatch(place -> place % PLACES_PER_SAMPLE == 1))
            .orElse(whole.pieces().isEmpty());
    NodeSharding.Key key =
        new NodeSharding.Key(
            request.subset(),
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
    BitSet tickets = new BitSet();
    tickets.set((int) numbered.sharding.ticketAfter(through), (int) numbered.sharding.tickets());
    return new Demand(Optional.of(tickets), numbered.number * PASSES + request.leastPass());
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
    List<Long> samples =
        slots.stream()
            .map(
                slot ->
                    sharding
                        .goodFrom(
                            slot.sample(), sample -> !source.isWeighted && bad.get((int) sample))
                        .orElseThrow(
                            () -> new BatchbusException("every sample of a job is bad. Mend them")))
            .toList();
    byBlock.put(order.block(), new ShardedBlock(order, sharding, slots, samples));
    inner.submit(new Action.Prepare(order.block(), order.pass() % PASSES, samples));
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
        prepare(sharded.order, sharded.sharding, sharded.slots);
      } else {
        events.add(
            new SourceEvent.Prepared(
                sharded.order, sharded.order.samples(), block.offset(), block.rows(), false));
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
      NodeSharding.Slot slot = sharded.slots.get(row);
      places.add(
          PLACES_PER_SAMPLE * (int) slot.through() + (sharded.sharding.key.skipsWindows() ? 1 : 0));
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

  @Override
  public long maxBits() {
    return PLACES_PER_SAMPLE * (whole.samples() + 1);
  }
}
