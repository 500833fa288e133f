package io.batchbus.server.group;

import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.batchbus.ElementType;
import io.batchbus.planner.plan.Action;
import io.batchbus.planner.plan.Plan;
import io.batchbus.planner.shard.NodeRanks;
import io.batchbus.protocol.EpochInfo;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.Payload;
import io.batchbus.protocol.Selection;
import io.batchbus.server.order.DirectOrder;
import io.batchbus.server.order.SampleOrder;
import io.batchbus.server.order.ShardedOrder;
import io.batchbus.server.pool.RowPool;
import io.batchbus.server.source.BlockPreparer;
import io.batchbus.server.source.PipelineSettings;
import io.batchbus.server.source.SourceEvent;
import io.batchbus.server.source.SourceSamples;
import io.batchbus.source.Field;
import io.batchbus.source.IndexedSource;
import io.batchbus.source.MixtureSource;
import io.batchbus.source.Pieces;
import io.batchbus.source.SampleRandom;
import io.batchbus.spec.StreamSettings;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.Deque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.Set;
import java.util.stream.IntStream;

/** A server's groups and planner, with a source that takes no time and a clock that tests move. */
final class SimulatedStream implements BlockPreparer, AutoCloseable {
  static final Duration STALL_TIMEOUT = Duration.ofSeconds(60);

  private static final int ROWS_PER_BLOCK = 4;
  private static final int BLOCKS = 32;

  /** A row as a client gets it. Its place is its sample, unless the stream is one node's part. */
  record Row(long sample, int place, long pass, long ticket, boolean isPadding) {}

  private final Set<Long> bad;
  private final RowPool pool =
      new RowPool(
          "simulated",
          List.of(new Field("index", ElementType.INT64, List.of())),
          RowPool.USUAL_ROWS,
          OptionalLong.of(1 << 20),
          () -> 1L << 30);
  private final BlockDelivery delivery;
  private final List<SourceEvent> events = new ArrayList<>();
  private final Set<Long> reported = new HashSet<>();
  private final Map<Integer, List<Long>> blocks = new HashMap<>();
  private final Map<Integer, List<Long>> tickets = new HashMap<>();
  private final List<Rank> clients = new ArrayList<>();
  private long nowNs;
  private final SourceSamples samples;
  private long rescans;

  /** What the next look for new samples finds. */
  int size;

  /** Samples with the label of their number's last digit, and a length for bucketing. */
  private record Source(long size, List<MixtureSource> sources) implements IndexedSource {
    @Override
    public List<Field> fields() {
      return List.of();
    }

    @Override
    public boolean hasLabels() {
      return true;
    }

    @Override
    public int[] labels(long sample) {
      return new int[] {(int) sample % 10};
    }

    @Override
    public String describe(long sample) {
      return "sample " + sample;
    }

    @Override
    public RowWriter newWriter() {
      throw new UnsupportedOperationException();
    }
  }

  static int lengthOf(long sample) {
    return (int) new SampleRandom(sample).upTo(99) + 1;
  }

  static SimulatedStream mixing(List<Integer> sizes, Optional<NodeRanks> ranks) {
    List<MixtureSource> sources = new ArrayList<>();
    for (int size : sizes) { // Every other one is shuffled in windows.
      int[] starts =
          IntStream.rangeClosed(0, Math.ceilDiv(size, 5)).map(n -> Math.min(size, 5 * n)).toArray();
      sources.add(
          new MixtureSource(
              "s", size, Optional.of(new Pieces(starts, 3)).filter(_ -> sources.size() % 2 == 1)));
    }
    return new SimulatedStream(
        new Source(sizes.stream().mapToInt(n -> n).sum(), sources), ranks, Set.of(), false, 0);
  }

  static SimulatedStream growing(int size) {
    return new SimulatedStream(new Source(size, List.of()), Optional.empty(), Set.of(), true, 0);
  }

  static SimulatedStream bucketing(int size, NodeRanks ranks) {
    return new SimulatedStream(
        new Source(size, List.of()), Optional.of(ranks), Set.of(7L), false, 4);
  }

  SimulatedStream(int size, Optional<NodeRanks> ranks, Set<Long> bad) {
    this(new Source(size, List.of()), ranks, bad, false, 0);
  }

  private SimulatedStream(
      Source source, Optional<NodeRanks> ranks, Set<Long> bad, boolean grows, int bucketBatches) {
    size = (int) source.size();
    this.bad = bad;
    StreamSettings settings =
        new StreamSettings(
            true,
            false,
            1,
            0,
            2,
            0,
            STALL_TIMEOUT,
            OptionalLong.empty(),
            Optional.empty(),
            Optional.empty(),
            ranks,
            List.of());
    EpochInfo epochs =
        new EpochInfo(
            false, true, true, OptionalLong.of(size), OptionalLong.empty(), 1, grows, "simulated");
    samples = new SourceSamples(epochs, new PipelineSettings(source, 1, 0));
    Plan plan =
        settings
            .plan(
                size,
                bucketBatches > 0 ? 1 : ROWS_PER_BLOCK,
                Plan.Passes.SHUFFLED,
                Plan.Cutting.ROWS,
                bucketBatches > 0 ? 8 * BLOCKS : BLOCKS,
                2)
            .with(Optional.empty(), bucketBatches);
    SampleOrder order =
        ranks.isEmpty()
            ? new DirectOrder(plan, samples)
            : new ShardedOrder(plan, samples, this, settings);
    BlockPreparer preparer = order instanceof ShardedOrder sharded ? sharded : this;
    delivery =
        new BlockDelivery(
            "s",
            settings,
            new BlockDelivery.Parts(samples, pool, order, preparer, _ -> {}, () -> {}),
            new SharedPlanner(order.plan()));
  }

  @Override
  public void submit(Action.Prepare order) {
    for (Rank client : clients) {
      assertFalse(client.mayRead(order.block()), "a block is written while a rank may read it");
    }
    for (long sample : order.samples()) {
      if (bad.contains(sample) && reported.add(sample)) {
        events.add(new SourceEvent.Skipped(sample, "bad", "bad"));
      }
    }
    List<Long> good = order.samples().stream().filter(sample -> !bad.contains(sample)).toList();
    List<Long> drawn =
        good.stream()
            .map(
                ticket ->
                    order
                        .sampler()
                        .map(own -> own.sampleOf(ticket, new SampleRandom(1, order.pass(), ticket)))
                        .orElse(ticket))
            .toList();
    blocks.put(order.block(), drawn);
    tickets.put(order.block(), good);
    events.add(
        new SourceEvent.Prepared(
            order,
            good,
            0,
            good.size(),
            false,
            drawn.stream().mapToDouble(SimulatedStream::lengthOf).findFirst()));
  }

  @Override
  public long rescan() {
    samples.grow(size);
    events.add(new SourceEvent.Rescanned(++rescans, size));
    return rescans;
  }

  long preparedRows() {
    return delivery.preparedRows();
  }

  @Override
  public List<SourceEvent> poll(long ignored) {
    List<SourceEvent> news = List.copyOf(events);
    events.clear();
    return news;
  }

  /** Lets that much time pass, and runs until nothing more happens. */
  void run(Duration time) {
    nowNs += time.toNanos();
    delivery.setTime(nowNs);
    while (delivery.step(nowNs) || delivery.isPreparing()) {
      delivery.setTime(nowNs);
    }
  }

  Rank attach(int rank, int size) {
    return attach(rank, size, new Frame.Slicing(0, 0, false), Optional.empty());
  }

  Rank attach(int rank, int size, Frame.Slicing slicing, Optional<BitSet> subset) {
    return attach(
        new Frame.Group("job", rank, size, 0),
        slicing,
        new Selection(subset.orElseGet(BitSet::new), List.of(), Selection.ALL.weights()),
        Frame.Mixing.NONE);
  }

  Rank attach(Frame.Group group, Frame.Mixing mixing) {
    return attach(group, new Frame.Slicing(0, 0, false), Selection.ALL, mixing);
  }

  private Rank attach(
      Frame.Group group, Frame.Slicing slicing, Selection selection, Frame.Mixing mixing) {
    clients.add(new Rank(new Frame.Attach(2, false, "test", group, slicing, mixing, 0), selection));
    return clients.getLast();
  }

  @Override
  public void close() {
    pool.close();
  }

  /** A client. Like a real one, it sees all rows of its group. */
  final class Rank {
    final List<Row> rows = new ArrayList<>();
    boolean hasEnded;
    String failure = "";

    /** What a checkpoint would hold of a drawn epoch. */
    BitSet marks = new BitSet();

    Optional<Frame.Looked> looked = Optional.empty();

    private final Payload payload = new Payload();
    private final GroupMember member;
    private final Deque<Frame.Offer> offers = new ArrayDeque<>();
    private final List<Integer> held = new ArrayList<>();
    private int epoch;
    private long taken;

    private Rank(Frame.Attach request, Selection selection) {
      GroupMember.Client client = new GroupMember.Client(clients.size(), 1, this::receive, () -> 0);
      member = delivery.groups.attach(client, request, selection, Optional.empty(), _ -> {});
    }

    private void receive(Frame frame) {
      switch (frame) {
        case Frame.Offer offer -> offers.add(offer);
        case Frame.Part part -> payload.add(part);
        case Frame.Sized _ -> marks = BitSet.valueOf(payload.take());
        case Frame.Looked answer -> looked = Optional.of(answer);
        case Frame.Closed(_, String message) -> failure = message;
        default -> {}
      }
    }

    private boolean mayRead(int block) {
      return held.contains(block) || offers.stream().anyMatch(offer -> offer.block() == block);
    }

    void begin(Optional<BitSet> had) {
      begin(new Frame.Begin(++epoch, 0, false, had.isPresent()), had.orElseGet(BitSet::new));
    }

    /** Begins with those marks of the epoch before, or of this one. */
    void begin(BitSet earlier, boolean resumes, long leastPass) {
      begin(
          new Frame.Begin(++epoch, leastPass, !earlier.isEmpty(), resumes),
          (BitSet) earlier.clone());
    }

    private void begin(Frame.Begin begin, BitSet had) {
      rows.clear();
      hasEnded = false;
      if (member.turn == GroupMember.Turn.READING) {
        offers.clear();
      }
      member.group.begin(member, begin, had);
    }

    void select(Selection selection) {
      member.selection = selection;
    }

    void look(int triggerEnd) {
      looked = Optional.empty();
      member.group.look(member, new Frame.Look(triggerEnd));
      run(Duration.ZERO);
    }

    BitSet pick(Frame.Pick request) {
      member.group.pick(member, request);
      return BitSet.valueOf(payload.take());
    }

    /** Reads to the end of its epoch, and returns the samples. */
    List<Long> readAll() {
      for (int step = 0; !hasEnded; step++) {
        assertTrue(step < 1_000_000 && failure.isEmpty(), failure);
        take();
        release();
      }
      return rows.stream().map(Row::sample).toList();
    }

    /** Takes the next offer if one has come, and ends the epoch after its last. */
    void take() {
      run(Duration.ZERO);
      if (hasEnded || offers.isEmpty()) {
        return;
      }
      Frame.Offer offer = offers.remove();
      List<Long> samples = Objects.requireNonNull(blocks.get(offer.block()));
      for (int i = 0; i < offer.picks().size(); i++) {
        int row = offer.picks().get(i);
        rows.add(
            new Row(
                samples.get(row),
                offer.samples().get(i),
                offer.pass(),
                Objects.requireNonNull(tickets.get(offer.block())).get(row),
                offer.padding().contains(row)));
      }
      offer.samples().forEach(marks::set);
      held.add(offer.block());
      member.group.progress(member, new Frame.Progress(++taken, 0, false, List.of()));
      if (offer.remaining() == 0) {
        hasEnded = true;
        member.group.end(member, true);
      }
    }

    void release() {
      List<Integer> released = List.copyOf(held);
      held.clear();
      member.group.progress(member, new Frame.Progress(taken, 0, false, released));
    }

    void die() {
      held.clear();
      offers.clear();
      delivery.groups.disconnect(member);
    }
  }
}
