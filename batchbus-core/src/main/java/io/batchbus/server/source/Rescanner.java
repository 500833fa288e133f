package io.batchbus.server.source;

import io.batchbus.BatchbusException;
import io.batchbus.source.IndexedSource;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/** Looks for a source's new samples on a thread of its own, one look at a time. */
final class Rescanner {
  private final IndexedSource source;
  private final Runnable wakeServer;
  private @Nullable CompletableFuture<Long> running;
  private long started;
  private long wanted;

  Rescanner(IndexedSource source, Runnable wakeServer) {
    this.source = source;
    this.wakeServer = wakeServer;
  }

  /** Returns the number of a look that starts no earlier than now. */
  long request() {
    wanted = started + 1;
    startIfDue();
    return wanted;
  }

  /** Returns the look that has just ended, if one has. Throws if it failed. */
  Optional<SourceEvent.Rescanned> poll() {
    if (running == null || !running.isDone()) {
      return Optional.empty();
    }
    if (running.isCompletedExceptionally()) {
      throw new BatchbusException(
          "its source cannot be listed again: " + running.exceptionNow().getMessage());
    }
    SourceEvent.Rescanned news =
        new SourceEvent.Rescanned(started, Math.toIntExact(running.resultNow()));
    running = null;
    startIfDue();
    return Optional.of(news);
  }

  private void startIfDue() {
    if (running == null && started < wanted) {
      started++;
      running =
          CompletableFuture.supplyAsync(
              source::rescan, Thread.ofPlatform().name("batchbus-rescan").daemon()::start);
      var _ = running.whenComplete((_, _) -> wakeServer.run());
    }
  }
}
