package io.batchbus.server;

import io.batchbus.BatchbusException;
import io.batchbus.os.linux.ProcessLimits;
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
 * Serves one stream. A single thread owns the sockets and the planner, and never waits for a
 * consumer, a worker or a terminal; other threads see it only through snapshots and a queue.
 */
public final class StreamServer implements AutoCloseable {
  private static final int TICK_MS = 100;
  private static final long TICK_NS = Duration.ofMillis(TICK_MS).toNanos();
  private static final long HEARTBEAT_NS = Duration.ofMillis(250).toNanos();

  /** A longer step of the clock means that this process was frozen, which is nobody's stall. */
  private static final long MAX_CLOCK_STEP_NS = Duration.ofMillis(500).toNanos();

  private static final Duration STOP_PATIENCE = Duration.ofSeconds(4);
  private static final int MAX_NOTICES = 10_000;
  private static final int MAX_WARNINGS = 100;
  private static final int MAX_DEPARTURES = 1000;

  private final NameReservation reservation;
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

  private StreamServer(
      NameReservation reservation,
      StreamSettings settings,
      Optional<SpecMatcher> matcher,
      Function<Runnable, BlockSource> supplier) {
    this.reservation = reservation;
    connections = new ConnectionLoop(reservation.listener());
    BlockSource source = supplier.apply(connections::wake);
    try {
      dispatcher =
          new Dispatcher(
              reservation.name(),
              settings,
              source,
              matcher,
              connections,
              notices::offer,
              departures::offer);
    } catch (RuntimeException e) {
      source.close();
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
            wake -> new PipelineBlockSource(reservation.name(), pipeline, settings, wake));
    responder.admit().forEach(socket -> server.connections.adopt(socket, 0));
    server.thread.start();
    return server;
  }

  /** Starts serving what a producer fills in. */
  public static StreamServer start(
      NameReservation reservation, ProducerSettings producer, StreamSettings settings) {
    StreamServer server =
        new StreamServer(
            reservation,
            settings,
            Optional.empty(),
            _ -> new ProducerBlockSource(reservation.name(), producer, settings));
    server.thread.start();
    return server;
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
    long nowNs = 0;
    long lastReadingNs = System.nanoTime();
    long lastTickNs = 0;
    long lastHeartbeatNs = 0;
    while (dispatcher.ending().isEmpty()) {
      connections.await(TICK_MS);
      long readingNs = System.nanoTime();
      nowNs += Math.min(readingNs - lastReadingNs, MAX_CLOCK_STEP_NS);
      lastReadingNs = readingNs;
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
    return dispatcher.ending().orElseThrow();
  }

  private void finish(Frame.Closed last) {
    ending = Optional.of(last);
    status = dispatcher.status();
    reservation.close(); // First, so that whoever hears of the end finds the name free.
    if (isAbandoned || dispatcher.isOrphaned()) {
      dispatcher.tellConsumers(new Frame.Orphaned());
    }
    connections.sessions().forEach(session -> session.connection.queue(last));
    connections.close();
    dispatcher.close();
  }
}
