package io.batchbus.server;

import io.batchbus.BatchbusException;
import io.batchbus.os.linux.ProcessLimits;
import io.batchbus.os.linux.UnixSocket;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.NameReservation;
import io.batchbus.server.connection.ConnectionLoop;
import io.batchbus.server.connection.StartupResponder;
import io.batchbus.server.source.BlockSource;
import io.batchbus.server.source.PipelineBlockSource;
import io.batchbus.server.source.PipelineSettings;
import io.batchbus.server.source.ProducerBlockSource;
import io.batchbus.server.source.ProducerSettings;
import io.batchbus.spec.SpecMatcher;
import io.batchbus.spec.StreamSettings;
import io.batchbus.text.Printable;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.function.Function;

/**
 * Serves one stream. A single thread owns its sockets, and never waits for a consumer, a worker or
 * a terminal; other threads see it only through snapshots and a queue.
 *
 * <p>Streams that were started beside each other have one planner. Their threads take turns under
 * the lock of their {@link Siblings}.
 */
public final class StreamServer implements AutoCloseable {
  private static final int TICK_MS = 100;
  private static final long TICK_NS = Duration.ofMillis(TICK_MS).toNanos();
  private static final long HEARTBEAT_NS = Duration.ofMillis(250).toNanos();

  private static final Duration STOP_PATIENCE = Duration.ofSeconds(4);
  private static final int MAX_NOTICES = 10_000;
  private static final int MAX_WARNINGS = 100;
  private static final int MAX_DEPARTURES = 1000;

  private final NameReservation reservation;
  private final Siblings siblings;
  private final ConnectionLoop connections;
  private final Dispatcher dispatcher;
  private final BlockingQueue<String> notices = new ArrayBlockingQueue<>(MAX_NOTICES);
  private final BlockingQueue<String> forConsumers = new ArrayBlockingQueue<>(MAX_WARNINGS);
  private final BlockingQueue<Frame.ConsumerStatus> departures =
      new LinkedBlockingQueue<>(MAX_DEPARTURES);
  private final Thread thread = Thread.ofPlatform().name("batchbus-server").unstarted(this::run);
  private volatile Frame.Status status;
  private volatile boolean stopRequested;
  private volatile boolean isAbandoned;
  private volatile Optional<Frame.Closed> ending = Optional.empty();
  private long lastTickNs;
  private long lastHeartbeatNs;

  /** The running streams of one planner. */
  private static final class Siblings {
    final ServerClock clock = new ServerClock();
    final List<StreamServer> running = new ArrayList<>();
  }

  private StreamServer(
      NameReservation reservation,
      StreamSettings settings,
      Optional<SpecMatcher> matcher,
      Function<Runnable, BlockSource> supplier,
      Siblings siblings) {
    this.reservation = reservation;
    this.siblings = siblings;
    connections = new ConnectionLoop(reservation.listener());
    BlockSource source = null;
    try {
      source = supplier.apply(connections::wake);
      dispatcher =
          new Dispatcher(
              reservation.name(),
              settings,
              source,
              matcher,
              connections,
              notices::offer,
              departures::offer,
              siblings.running.stream().findFirst().map(first -> first.dispatcher.delivery.shared));
    } catch (RuntimeException e) {
      connections.close();
      Optional.ofNullable(source).ifPresent(BlockSource::close);
      throw e;
    }
    status = dispatcher.status();
  }

  /** Starts serving what its own threads prepare. The server gives the name up when it ends. */
  public static StreamServer start(
      StartupResponder responder, PipelineSettings pipeline, StreamSettings settings) {
    NameReservation reservation = responder.reservation;
    StreamServer server =
        new StreamServer(
            reservation,
            settings,
            pipeline.matcher(),
            wake -> new PipelineBlockSource(reservation.name(), pipeline, settings, wake),
            new Siblings());
    return server.launch(responder.admit());
  }

  /** Starts serving what a producer fills in. */
  public static StreamServer start(
      NameReservation reservation, ProducerSettings producer, StreamSettings settings) {
    StreamServer server =
        new StreamServer(
            reservation,
            settings,
            Optional.empty(),
            _ -> new ProducerBlockSource(reservation.name(), producer, settings),
            new Siblings());
    return server.launch(List.of());
  }

  /**
   * Starts a stream of another recipe over the same samples, in the same order under the free pace.
   * Throws if its rows do not fit, or if no stream is left to stand beside.
   */
  public StreamServer startBeside(
      StartupResponder responder, PipelineSettings pipeline, StreamSettings settings) {
    NameReservation name = responder.reservation;
    synchronized (siblings) {
      if (siblings.running.isEmpty()) {
        throw new BatchbusException("the server is ending");
      }
      Dispatcher first = siblings.running.getFirst().dispatcher;
      int blocks = first.delivery.shared.blocks();
      Function<Runnable, BlockSource> supplier =
          wake ->
              ((PipelineBlockSource) first.source)
                  .beside(name.name(), pipeline, settings, blocks, wake);
      return new StreamServer(name, settings, pipeline.matcher(), supplier, siblings)
          .launch(responder.admit());
    }
  }

  private StreamServer launch(List<UnixSocket> waiting) {
    synchronized (siblings) {
      long nowNs = siblings.clock.read();
      dispatcher.begin(nowNs);
      waiting.forEach(socket -> connections.adopt(socket, nowNs));
      siblings.running.add(this);
    }
    thread.start();
    return this;
  }

  /** Returns whether it has told its consumers of its end, and freed what it held. */
  public boolean hasEnded() {
    return !thread.isAlive();
  }

  /** Returns the stream's figures as of a moment ago. */
  public Frame.Status status() {
    return status;
  }

  /** Returns the warnings since the last call. */
  public List<String> takeNotices() {
    List<String> taken = new ArrayList<>();
    notices.drainTo(taken);
    return taken;
  }

  /** Has the consumers that are attached show it: nobody may be reading the server's output. */
  public void warnConsumers(String message) {
    boolean _ = forConsumers.offer(message);
  }

  /** Returns the last figures of the consumers that have gone since the last call. */
  public List<Frame.ConsumerStatus> takeDepartures() {
    List<Frame.ConsumerStatus> taken = new ArrayList<>();
    departures.drainTo(taken);
    return taken;
  }

  /** Waits that long at most, and returns how the stream ended if it has. */
  public Optional<Frame.Closed> awaitEnd(Duration timeout) {
    try {
      return thread.join(timeout) ? ending : Optional.empty();
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new BatchbusException(
          "interrupted while serving \"%s\"".formatted(reservation.name()), e);
    }
  }

  /** Stops the stream, and tells its consumers. */
  @Override
  public void close() {
    stopRequested = true;
    connections.wake();
    boolean interrupted = Thread.interrupted();
    awaitEnd(STOP_PATIENCE);
    if (interrupted) {
      Thread.currentThread().interrupt();
    }
  }

  /** Stops the stream as if this process had died: its consumers look for another server. */
  public void abandon() {
    isAbandoned = true;
    close();
  }

  private void run() {
    try {
      String reason = serve();
      finish(
          isAbandoned
              ? failure("its server was ended by a signal")
              : new Frame.Closed(false, reason));
    } catch (BatchbusException e) {
      finish(failure(ProcessLimits.explain(e).orElse(String.valueOf(e.getMessage()))));
    } catch (RuntimeException | Error e) {
      Optional<String> limit = ProcessLimits.explain(e);
      finish(failure(limit.orElse(Printable.of(e))));
      if (limit.isEmpty()) {
        throw e;
      }
    }
  }

  private Frame.Closed failure(String cause) {
    return new Frame.Closed(true, "stream \"%s\" failed: %s".formatted(reservation.name(), cause));
  }

  private String serve() {
    while (true) {
      connections.await(TICK_MS);
      synchronized (siblings) {
        step(siblings.clock.read());
        if (dispatcher.ending().isPresent()) {
          return dispatcher.ending().orElseThrow();
        }
      }
    }
  }

  private void step(long nowNs) {
    while (!forConsumers.isEmpty()) {
      dispatcher.tellConsumers(new Frame.Warning(forConsumers.remove()));
    }
    dispatcher.step(nowNs);
    if (nowNs - lastTickNs >= TICK_NS) {
      lastTickNs = nowNs;
      status = dispatcher.status();
    }
    if (nowNs - lastHeartbeatNs >= HEARTBEAT_NS) {
      lastHeartbeatNs = nowNs;
      dispatcher.sendHeartbeats(nowNs);
    }
    connections.flush();
    if (stopRequested) {
      dispatcher.stop();
    }
  }

  private void finish(Frame.Closed last) {
    synchronized (siblings) {
      ending = Optional.of(last);
      status = dispatcher.status();
      reservation.close(); // First, so that whoever hears of the end finds the name free.
      siblings.running.remove(this);
      if (!siblings.running.isEmpty()) {
        dispatcher.delivery.leavePlanner();
      }
    }
    if (isAbandoned || dispatcher.isOrphaned()) {
      dispatcher.tellConsumers(new Frame.Orphaned());
    }
    connections.sessions().forEach(session -> session.connection.queue(last));
    connections.close();
    dispatcher.close();
  }
}
