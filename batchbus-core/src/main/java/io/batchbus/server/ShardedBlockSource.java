package io.batchbus.server;

import io.batchbus.BatchbusException;
import io.batchbus.device.PoolMirror;
import io.batchbus.planner.plan.Action;
import io.batchbus.planner.plan.Demand;
import io.batchbus.planner.plan.Plan;
import io.batchbus.planner.shard.NodeRanks;
import io.batchbus.planner.shard.NodeSharding;
import io.batchbus.protocol.Connection;
import io.batchbus.protocol.EpochInfo;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.ProtocolException;
import io.batchbus.text.Units;
import java.lang.foreign.MemorySegment;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;

/**
 * Another supply, seen as one node's part of a job on several. The planner deals in the tickets of
 * a {@link NodeSharding}, and its passes carry that division's number in their upper half. Every
 * ticket gets a row, so that all nodes take the same steps: a block with a bad sample is made again
 * with a repeat.
 */
final class ShardedBlockSource implements BlockSource {
  /** So that a mark, which is twice a count of samples, fits an int. */
  private static final long MAX_SAMPLES = (1 << 30) - 1;

  private static final int MAX_GLOBAL_BATCH = 1 << 20;
  private static final int MAX_RETIRED = 16;
  private static final long PASSES = 1L << 32;

  private record Edition(long number, NodeSharding sharding) {}

  /** A block as the planner ordered it, and the samples that are in its rows. */
  private record ShardedBlock(
      Action.Prepare order,
      NodeSharding sharding,
      List<NodeSharding.Slot> slots,
      List<Long> samples) {}

  private final BlockSource inner;
  private final NodeRanks part;
  private final StreamSettings settings;
  private final Plan whole;
  private final Map<Integer, Edition> byParty = new HashMap<>();
  private final Map<Integer, ShardedBlock> byBlock = new HashMap<>();

  /** An order may be held back for a GPU's copy, and come when its party has moved on. */
  private final Deque<Edition> retired = new ArrayDeque<>();

  private final BitSet bad = new BitSet();
  private long editions;

  ShardedBlockSource(BlockSource inner, NodeRanks part, StreamSettings settings) {
    this.inner = inner;
    this.part = part;
    this.settings = settings;
    whole = inner.plan();
    if (whole.samples() > MAX_SAMPLES) {
      inner.close();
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
    return Math.ceilDiv(samples, part.world()) * part.ranks();
  }

  private long sizeOf(Optional<BitSet> subset) {
    return subset.map(BitSet::cardinality).orElse((int) whole.samples());
  }

  @Override
  public EpochInfo epochInfo() {
    EpochInfo all = inner.epochInfo();
    String identity =
        "%s, in the fixed order of seed %d".formatted(all.identity(), settings.seed());
    return new EpochInfo(
        false,
        all.shuffled(),
        true,
        all.samples(),
        all.batches(),
        all.batchSize(),
        false,
        identity);
  }

  @Override
  public EpochInfo epochInfo(Optional<BitSet> subset) {
    return epochInfo().withSamples(OptionalLong.of(ticketsFor(sizeOf(subset))));
  }

  @Override
  public void welcome(
      Connection connection, Optional<BitSet> subset, UnaryOperator<Frame.Welcome> edit) {
    List<Frame.Setting> shown = new ArrayList<>(settings.shown());
    shown.add(new Frame.Setting("job-samples", Long.toString(sizeOf(subset))));
    inner.welcome(
        connection,
        subset,
        all ->
            edit.apply(
                new Frame.Welcome(epochInfo(subset), 0, all.fileBytes(), all.layout(), shown)));
  }

  @Override
  public void check(Frame.Attach request) {
    if (request.group().size() != part.ranks()) {
      throw ProtocolException.refusal(
          "the stream is for the ranks %s of a job on several nodes, and this group has %s. Serve another for it"
              .formatted(part, Units.count(request.group().size(), "rank")));
    }
    if (!request.group().terms().startsWith("offset 0, reorder 0")) {
      throw ProtocolException.refusal(
          "a job on several nodes follows a fixed order. Leave offset and reorder out");
    }
    if (part.localises() && (long) request.batchSize() * part.world() > MAX_GLOBAL_BATCH) {
      throw ProtocolException.refusal(
          "--locality takes global batches of up to %s. Lower the batch size"
              .formatted(Units.count(MAX_GLOBAL_BATCH)));
    }
  }

  @Override
  public Demand demand(Wish wish) {
    long through = wish.had().map(marks -> (marks.length() - 1) / 2).orElse(0);
    if (through > sizeOf(wish.subset()) || wish.leastPass() >= PASSES) {
      throw ProtocolException.refusal(
          "the state is past the end of this job's samples. Check that it is for this subset");
    }
    int stepRounds = part.localises() ? Math.max(1, wish.batchSize()) : 1;
    NodeSharding.Terms terms =
        new NodeSharding.Terms(
            wish.subset(), stepRounds, through % ((long) stepRounds * part.world()));
    Edition edition =
        byParty.values().stream()
            .filter(each -> each.sharding.terms.equals(terms))
            .findAny()
            .orElseGet(
                () -> new Edition(editions++, new NodeSharding(whole, part, terms, inner::holder)));
    forget(wish.party());
    byParty.put(wish.party(), edition);
    BitSet tickets = new BitSet();
    tickets.set((int) edition.sharding.ticketAfter(through), (int) edition.sharding.tickets());
    return new Demand(Optional.of(tickets), edition.number * PASSES + wish.leastPass());
  }

  @Override
  public void forget(int party) {
    Edition old = byParty.remove(party);
    if (old != null && !retired.contains(old)) {
      retired.add(old);
    }
    if (retired.size() > MAX_RETIRED) {
      retired.remove();
    }
  }

  @Override
  public void submit(Action.Prepare order) {
    NodeSharding sharding =
        Stream.concat(byParty.values().stream(), retired.stream())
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
                        .goodFrom(slot.sample(), sample -> !isWeighted() && bad.get((int) sample))
                        .orElseThrow(
                            () -> new BatchbusException("every sample of a job is bad. Mend them")))
            .toList();
    byBlock.put(order.block(), new ShardedBlock(order, sharding, slots, samples));
    inner.submit(new Action.Prepare(order.block(), order.pass() % PASSES, samples));
  }

  @Override
  public List<Event> poll(long nowNs) {
    List<Event> events = new ArrayList<>();
    for (Event event : inner.poll(nowNs)) {
      if (event instanceof Skipped skipped) {
        bad.set((int) skipped.sample());
      }
      if (!(event instanceof Prepared block)) {
        events.add(event);
        continue;
      }
      ShardedBlock job = jobOf(block.order().block());
      if (block.rows() < job.slots.size()) {
        prepare(job.order, job.sharding, job.slots);
      } else {
        events.add(
            new Prepared(job.order, job.order.samples(), block.offset(), block.rows(), false));
      }
    }
    return events;
  }

  /** In place of its sample, a row has a mark, which means the same on every node. */
  @Override
  public Frame.Offer spell(Frame.Offer offer) {
    ShardedBlock job = jobOf(offer.block());
    List<Integer> marks = new ArrayList<>();
    for (int row : offer.picks()) {
      NodeSharding.Slot slot = job.slots.get(row);
      boolean isRepeat = slot.isRepeat() || job.samples.get(row) != slot.sample();
      marks.add(2 * (int) slot.through() + (isRepeat ? 1 : 0));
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
        marks);
  }

  private ShardedBlock jobOf(int block) {
    return Objects.requireNonNull(byBlock.get(block));
  }

  @Override
  public long maxBits() {
    return 2 * whole.samples() + 1;
  }

  @Override
  public boolean reserve(int block) {
    return inner.reserve(block);
  }

  @Override
  public int replayBlocks() {
    return inner.replayBlocks();
  }

  @Override
  public long skipped() {
    return inner.skipped();
  }

  @Override
  public boolean isWeighted() {
    return inner.isWeighted();
  }

  @Override
  public BitSet samplesOf(List<String> classes) {
    return inner.samplesOf(classes);
  }

  @Override
  public boolean isOrphaned() {
    return inner.isOrphaned();
  }

  @Override
  public List<Frame.Counter> counters() {
    return inner.counters();
  }

  @Override
  public int threads() {
    return inner.threads();
  }

  @Override
  public long reservedBytes() {
    return inner.reservedBytes();
  }

  @Override
  public MemorySegment fixPool() {
    return inner.fixPool();
  }

  @Override
  public PoolMirror.Content contentOf(Prepared block) {
    return inner.contentOf(block);
  }

  @Override
  public void handle(Session session, Frame.FromProducer request) {
    inner.handle(session, request);
  }

  @Override
  public void lost(Session session) {
    inner.lost(session);
  }

  @Override
  public boolean isFrozen(long nowNs) {
    return inner.isFrozen(nowNs);
  }

  @Override
  public void close() {
    inner.close();
  }
}
