package io.batchbus.server;

import io.batchbus.BatchbusException;
import io.batchbus.linux.FreeMemory;
import io.batchbus.protocol.Claim;
import io.batchbus.protocol.Frame;
import io.batchbus.source.IndexedSource;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;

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

  private static final long MIN_SAMPLE_TIMEOUT_NS = Duration.ofSeconds(20).toNanos();
  private static final Duration STOP_PATIENCE = Duration.ofSeconds(2);
  private static final int MAX_NOTICES = 10_000;

  private final Claim claim;
  private final IndexedSource source;
  private final long sampleTimeoutNs;
  private final BlockPool pool;
  private final Switchboard switchboard;
  private final Workers workers;
  private final Dispatcher dispatcher;
  private final BlockingQueue<String> notices = new ArrayBlockingQueue<>(MAX_NOTICES);
  private final Thread thread = Thread.ofPlatform().name("batchbus-server").unstarted(this::run);
  private volatile Frame.Status status;
  private volatile boolean stopRequested;
  private volatile Optional<Frame.Closed> ending = Optional.empty();

  private StreamServer(Claim claim, IndexedSource source, StreamSettings settings) {
    this.claim = claim;
    this.source = source;
    sampleTimeoutNs = Math.max(settings.stallTimeout().toNanos(), MIN_SAMPLE_TIMEOUT_NS);
    pool = new BlockPool(claim.name(), source.fields(), settings.memoryBytes(), FreeMemory::bytes);
    switchboard = new Switchboard(claim.listener());
    workers = new Workers(source, pool, settings.seed(), switchboard::wake);
    dispatcher =
        new Dispatcher(claim.name(), source, settings, pool, workers, switchboard, notices::offer);
    status = dispatcher.status();
  }

  /** Starts serving. The server gives the claim up when it ends. */
  public static StreamServer start(Claim claim, IndexedSource source, StreamSettings settings) {
    StreamServer server = new StreamServer(claim, source, settings);
    server.workers.start(settings.threads());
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

  /** Waits that long at most, and returns how the stream ended if it has. */
  public Optional<Frame.Closed> awaitEnd(Duration timeout) {
    try {
      return thread.join(timeout) ? ending : Optional.empty();
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new BatchbusException("interrupted while serving \"%s\"".formatted(claim.name()), e);
    }
  }

  /** Stops the stream, and tells its consumers. */
  @Override
  public void close() {
    stopRequested = true;
    switchboard.wake();
    awaitEnd(STOP_PATIENCE.multipliedBy(2));
  }

  private void run() {
    try {
      finish(new Frame.Closed(false, serve()));
    } catch (BatchbusException e) {
      finish(failure(String.valueOf(e.getMessage())));
    } catch (RuntimeException | Error e) {
      finish(failure(Printable.of(e)));
      throw e;
    }
  }

  private Frame.Closed failure(String cause) {
    return new Frame.Closed(true, "stream \"%s\" failed: %s".formatted(claim.name(), cause));
  }

  private String serve() {
    long nowNs = 0;
    long lastReadingNs = System.nanoTime();
    long lastTickNs = 0;
    long lastHeartbeatNs = 0;
    while (!stopRequested) {
      switchboard.await(TICK_MS);
      long readingNs = System.nanoTime();
      nowNs += Math.min(readingNs - lastReadingNs, MAX_CLOCK_STEP_NS);
      lastReadingNs = readingNs;
      dispatcher.step(nowNs);
      if (nowNs - lastTickNs >= TICK_NS) {
        lastTickNs = nowNs;
        status = dispatcher.status();
        checkWorkers(nowNs);
      }
      if (nowNs - lastHeartbeatNs >= HEARTBEAT_NS) {
        lastHeartbeatNs = nowNs;
        dispatcher.consumers().forEach(Session::reassure);
      }
      switchboard.flush();
      Optional<String> reason = dispatcher.ending(nowNs);
      if (reason.isPresent()) {
        return reason.get();
      }
    }
    return dispatcher.stopped();
  }

  private void checkWorkers(long nowNs) {
    OptionalLong stuck = workers.stuckSample(nowNs, sampleTimeoutNs);
    if (stuck.isPresent()) {
      throw new BatchbusException(
          "%s has not loaded in %s. Check its storage, or raise --stall-timeout"
              .formatted(
                  Printable.of(source.describe(stuck.getAsLong())),
                  Units.seconds(Duration.ofNanos(sampleTimeoutNs))));
    }
  }

  private void finish(Frame.Closed last) {
    ending = Optional.of(last);
    status = dispatcher.status();
    claim.close(); // First, so that whoever hears of the end finds the name free.
    switchboard.sessions().forEach(session -> session.connection.queue(last));
    switchboard.close();
    if (workers.stop(STOP_PATIENCE)) {
      pool.close();
    }
  }
}
