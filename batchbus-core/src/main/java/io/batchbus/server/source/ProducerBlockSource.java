package io.batchbus.server.source;

import io.batchbus.BatchbusException;
import io.batchbus.os.linux.FreeMemory;
import io.batchbus.planner.plan.Action;
import io.batchbus.planner.plan.Plan;
import io.batchbus.protocol.EpochInfo;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.ProtocolException;
import io.batchbus.server.connection.Session;
import io.batchbus.server.pool.ExtentPool;
import io.batchbus.server.pool.Pool;
import io.batchbus.spec.StreamSettings;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * Blocks that the user's own loader fills, from one or more connections. A block holds one of the
 * loader's batches, which the server never looks into. Losing any connection fails the stream.
 */
public final class ProducerBlockSource implements BlockSource {
  /** So that an order fits into a frame. */
  private static final int MAX_ROWS_PER_BLOCK = 1 << 16;

  private static final long CONNECT_TIMEOUT_NS = Duration.ofSeconds(30).toNanos();
  private static final long FROZEN_AFTER_NS = Duration.ofSeconds(2).toNanos();
  private static final long MIN_BATCH_TIMEOUT_NS = Duration.ofSeconds(20).toNanos();

  /** A first batch may have to fill a shuffle buffer, or to load a model. */
  private static final int STALL_TIMEOUTS_PER_BATCH = 10;

  /** How long a dead worker's parent has to tell the cause. */
  private static final long POST_MORTEM_NS = Duration.ofSeconds(2).toNanos();

  private static final class WriterState {
    Action.@Nullable Prepare order;
    long heardNs;
  }

  private final EpochInfo epochInfo;
  private final ProducerSettings producer;
  private final StreamSettings settings;
  private final SourceSamples samples;
  private final ExtentPool pool;
  private final Map<Session, WriterState> writers = new LinkedHashMap<>();
  private final Deque<Action.Prepare> unassigned = new ArrayDeque<>();

  /** The blocks that have been ordered, oldest first. */
  private final Set<Integer> unfinished = new LinkedHashSet<>();

  private final List<SourceEvent> events = new ArrayList<>();
  private @Nullable String failure;
  private boolean hasConnected;
  private boolean isOrphaned;
  private boolean isSupervised;
  private long failsAtNs;
  private String activity = "";
  private long oldestSinceNs;
  private long nowNs;

  public ProducerBlockSource(String name, ProducerSettings producer, StreamSettings settings) {
    this.producer = producer;
    epochInfo = producer.epochInfo();
    this.settings = settings;
    samples = new SourceSamples(epochInfo, producer.weighted());
    pool = new ExtentPool(name, settings.memoryBytes(), FreeMemory::bytes);
  }

  @Override
  public Plan plan() {
    if (epochInfo.sequential()) {
      long batches = epochInfo.batches().orElse(0);
      return settings.plan(
          batches, 1, Plan.Passes.SEQUENTIAL, Plan.Cutting.ROWS, ExtentPool.MAX_BLOCKS, 1);
    }
    int ahead = 2 * producer.workers();
    if (epochInfo.takesRequests()) {
      return settings.plan(
          1, 1, Plan.Passes.REQUESTED, Plan.Cutting.ROWS, ExtentPool.MAX_BLOCKS, ahead);
    }
    Plan.Cutting whole =
        producer.dropsLast() ? Plan.Cutting.WHOLE_DROPPING_LAST : Plan.Cutting.WHOLE;
    return settings.plan(
        epochInfo.samples().orElseThrow(),
        Math.min(epochInfo.batchSize(), MAX_ROWS_PER_BLOCK),
        epochInfo.shuffled() ? Plan.Passes.SHUFFLED : Plan.Passes.ORDERED,
        epochInfo.rows() ? Plan.Cutting.ROWS : whole,
        ExtentPool.MAX_BLOCKS,
        ahead);
  }

  @Override
  public Pool pool() {
    return pool;
  }

  @Override
  public SourceSamples samples() {
    return samples;
  }

  public boolean writesOnGpu() {
    return producer.writesOnGpu();
  }

  public boolean isOrphaned() {
    return isOrphaned;
  }

  @Override
  public int threads() {
    return producer.workers();
  }

  @Override
  public void submit(Action.Prepare order) {
    unfinished.add(order.block());
    unassigned.add(order);
    assign();
  }

  private void assign() {
    writers.forEach(
        (session, writer) -> {
          if (writer.order == null && !unassigned.isEmpty()) {
            Action.Prepare order = unassigned.remove();
            writer.order = order;
            ExtentPool.Extent extent = pool.extent(order.block());
            session.connection.queue(
                new Frame.Fill(
                    order.pass(), order.samples(), order.block(), extent.offset(), extent.bytes()));
          }
        });
  }

  public void handle(Session session, Frame.FromProducer request, Supplier<Frame.Welcome> welcome) {
    if (request instanceof Frame.Produce == (session.stage == Session.Stage.PRODUCING)) {
      throw new ProtocolException("it produces out of turn");
    }
    switch (request) {
      case Frame.Produce(boolean fills) -> admit(session, fills, welcome.get());
      case Frame.Pulse(String doing) -> {
        Optional.ofNullable(writers.get(session)).ifPresent(writer -> writer.heardNs = nowNs);
        activity = writers.containsKey(session) && isSupervised ? activity : Printable.of(doing);
      }
      case Frame.Output output -> events.add(new SourceEvent.Printed(output));
      case Frame.Crashed(String message) -> {
        if (failure == null || nowNs < failsAtNs) {
          isOrphaned = true;
          failure = Printable.of(message);
          failsAtNs = 0;
        }
      }
      case Frame.Grow(long bytes) -> {
        ExtentPool.Extent extent = pool.grow(orderOf(session).block(), bytes);
        session.connection.queue(new Frame.Grown(extent.offset()));
      }
      case Frame.Filled news -> filled(session, news);
      case Frame.Quit(boolean failed, String message) -> {
        String shown = message.lines().map(Printable::of).collect(Collectors.joining("\n"));
        if (failed) {
          fail(shown);
        } else {
          events.add(new SourceEvent.Ended(shown));
        }
      }
    }
  }

  private void admit(Session session, boolean fills, Frame.Welcome welcome) {
    if (session.stage != Session.Stage.GREETED || (fills && writers.size() == producer.workers())) {
      throw new ProtocolException("the stream has its producer. Choose another name");
    }
    hasConnected = true;
    isSupervised |= !fills;
    session.stage = Session.Stage.PRODUCING;
    session.connection.queue(welcome, pool.writable());
    if (fills) {
      writers.put(session, new WriterState());
      writerOf(session).heardNs = nowNs;
      assign();
    }
  }

  private void filled(Session session, Frame.Filled news) {
    Action.Prepare order = orderOf(session);
    int block = order.block();
    boolean isNumbered = !epochInfo.sequential() && !epochInfo.takesRequests();
    if (isNumbered && news.rows() != order.samples().size()) {
      throw new ProtocolException("it did not fill a row for each sample");
    }
    if (unfinished.iterator().next() == block) {
      oldestSinceNs = nowNs;
    }
    unfinished.remove(block);
    events.add(
        new SourceEvent.Prepared(
            order,
            isNumbered ? order.samples() : List.of(),
            pool.extent(block).offset(),
            news.rows(),
            news.last()));
    writerOf(session).order = null;
    assign();
  }

  private WriterState writerOf(Session session) {
    WriterState writer = writers.get(session);
    if (writer == null) {
      throw new ProtocolException("it does not fill blocks");
    }
    return writer;
  }

  private Action.Prepare orderOf(Session session) {
    Action.Prepare order = writerOf(session).order;
    if (order == null) {
      throw new ProtocolException("it fills a block that nobody asked for");
    }
    return order;
  }

  public void lost(Session session) {
    if (events.stream().noneMatch(SourceEvent.Ended.class::isInstance)) {
      if (failure == null || !writers.containsKey(session)) {
        failsAtNs = isSupervised && writers.containsKey(session) ? nowNs + POST_MORTEM_NS : 0;
      }
      isOrphaned |= failure == null;
      fail(
          ("its producer (pid %d) died. If the system killed it, it may be short of memory."
                  + " Start it again")
              .formatted(session.peer.pid()));
    }
  }

  private void fail(String cause) {
    failure = Objects.requireNonNullElse(failure, cause);
  }

  @Override
  public List<SourceEvent> poll(long nowNs) {
    this.nowNs = nowNs;
    long limitNs =
        Math.max(
            MIN_BATCH_TIMEOUT_NS, STALL_TIMEOUTS_PER_BATCH * settings.stallTimeout().toNanos());
    if (unfinished.isEmpty()) {
      oldestSinceNs = nowNs;
    } else if (nowNs - oldestSinceNs >= limitNs) {
      fail(
          "its producer has given no batch for %s%s. Check the loader, or raise the stall time-out"
              .formatted(
                  Units.seconds(Duration.ofNanos(limitNs)),
                  activity.isEmpty() ? "" : ", and hangs in " + activity));
    }
    if (!hasConnected && nowNs >= CONNECT_TIMEOUT_NS) {
      fail("its producer never connected. Start it again");
    }
    // Blocks that were finished before a failure are delivered first.
    if (failure != null && events.isEmpty() && nowNs >= failsAtNs) {
      throw new BatchbusException(failure);
    }
    List<SourceEvent> news = List.copyOf(events);
    events.clear();
    return news;
  }

  /** Returns whether a frozen process is keeping consumers waiting. */
  public boolean isFrozen(long nowNs) {
    return writers.values().stream()
        .anyMatch(writer -> writer.order != null && nowNs - writer.heardNs >= FROZEN_AFTER_NS);
  }

  @Override
  public void close() {
    pool.close();
  }
}
