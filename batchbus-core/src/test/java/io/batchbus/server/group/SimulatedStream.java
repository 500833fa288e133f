package io.batchbus.server.group;

import static org.junit.jupiter.api.Assertions.assertFalse;

import io.batchbus.ElementType;
import io.batchbus.planner.plan.Action;
import io.batchbus.planner.plan.Plan;
import io.batchbus.planner.shard.NodeRanks;
import io.batchbus.protocol.EpochInfo;
import io.batchbus.protocol.Frame;
import io.batchbus.server.order.DirectOrder;
import io.batchbus.server.order.SampleOrder;
import io.batchbus.server.order.ShardedOrder;
import io.batchbus.server.pool.RowPool;
import io.batchbus.server.source.BlockPreparer;
import io.batchbus.server.source.SourceEvent;
import io.batchbus.server.source.SourceSamples;
import io.batchbus.source.Field;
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

/** A server's groups and planner, with a source that takes no time and a clock that tests move. */
final class SimulatedStream implements BlockPreparer, AutoCloseable {
  static final Duration STALL_TIMEOUT = Duration.ofSeconds(60);

  private static final int ROWS_PER_BLOCK = 4;
  private static final int BLOCKS = 32;

  /** A row as a client gets it. Its place is its sample, unless the stream is one node's part. */
  record Row(long sample, int place, long pass, boolean isPadding) {}

  private final Set<Long> bad;
  private final RowPool pool =
      new RowPool(
          "simulated",
          List.of(new Field("index", ElementType.INT64, List.of())),
          RowPool.USUAL_ROWS,
          OptionalLong.of(1 << 16),
          () -> 1L << 30);
  private final BlockDelivery delivery;
  private final List<SourceEvent> events = new ArrayList<>();
  private final Set<Long> reported = new HashSet<>();
  private final Map<Integer, List<Long>> blocks = new HashMap<>();
  private final List<Rank> clients = new ArrayList<>();
  private long nowNs;

  SimulatedStream(int size, Optional<NodeRanks> ranks, Set<Long> bad) {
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
            false, true, true, OptionalLong.of(size), OptionalLong.empty(), 1, false, "simulated");
    SourceSamples samples = new SourceSamples(epochs, false, Optional.empty());
    Plan plan =
        settings.plan(size, ROWS_PER_BLOCK, Plan.Passes.SHUFFLED, Plan.Cutting.ROWS, BLOCKS, 2);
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
    blocks.put(order.block(), good);
    events.add(new SourceEvent.Prepared(order, good, 0, good.size(), false));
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
    Frame.Group group = new Frame.Group("job", rank, size, 0);
    clients.add(new Rank(new Frame.Attach(2, false, "test", group, slicing, List.of(), 0), subset));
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

    private final GroupMember member;
    private final Deque<Frame.Offer> offers = new ArrayDeque<>();
    private final List<Integer> held = new ArrayList<>();
    private int epoch;
    private long taken;

    private Rank(Frame.Attach request, Optional<BitSet> subset) {
      GroupMember.Client client = new GroupMember.Client(clients.size(), 1, this::receive, () -> 0);
      member = delivery.groups.attach(client, request, subset, Optional.empty(), _ -> {});
    }

    private void receive(Frame frame) {
      switch (frame) {
        case Frame.Offer offer -> offers.add(offer);
        case Frame.Closed(_, String message) -> failure = message;
        default -> {}
      }
    }

    private boolean mayRead(int block) {
      return held.contains(block) || offers.stream().anyMatch(offer -> offer.block() == block);
    }

    void begin(Optional<BitSet> had) {
      rows.clear();
      hasEnded = false;
      member.group.begin(member, new Frame.Begin(++epoch, 0), had);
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
                offer.padding().contains(row)));
      }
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
