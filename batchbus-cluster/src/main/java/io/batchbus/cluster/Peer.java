package io.batchbus.cluster;

import io.batchbus.BatchbusException;
import java.time.Duration;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;

/**
 * Another node, and whether it is worth asking. A thread pings it, so that no request has to find
 * out.
 */
final class Peer implements AutoCloseable {
  private static final Duration PING_EVERY = Duration.ofSeconds(1);
  private static final Duration RETRY_EVERY = Duration.ofMillis(250);
  private static final Duration PING_PATIENCE = Duration.ofSeconds(5);

  /** Nodes start at about the same time, and what is asked meanwhile would be read twice. */
  private static final Duration START_PATIENCE = Duration.ofSeconds(15);

  /** A refusal this early is a mistake in the job's options. A later one may be a stranger's. */
  private static final Duration EARLY = Duration.ofMinutes(2);

  private final Caller caller;
  private final Map<String, String> place;
  private final Consumer<String> warn;
  private final CompletableFuture<Boolean> firstNews = new CompletableFuture<>();
  private final Thread thread =
      Thread.ofPlatform().name("batchbus-peer").daemon().unstarted(this::watch);
  private final AtomicBoolean hasWarned = new AtomicBoolean();
  private final long startNs = System.nanoTime();
  private volatile Optional<Caller.Failure> pingFailure = Optional.empty();
  private volatile boolean hasServed;

  Peer(Caller caller, Map<String, String> place, Consumer<String> warn) {
    this.caller = caller;
    this.place = place;
    this.warn = warn;
    thread.start();
  }

  private boolean isYoungerThan(Duration age) {
    return System.nanoTime() - startNs < age.toNanos();
  }

  private void watch() {
    try {
      while (true) {
        try {
          caller.call(Wire.Call.PING, place, new byte[0], PING_PATIENCE);
          pingFailure = Optional.empty();
        } catch (Caller.Failure e) {
          pingFailure = Optional.of(e);
          if (Thread.currentThread().isInterrupted()) {
            return;
          }
          caller.reset();
        }
        if (pingFailure.map(e -> e.isRefusal).orElse(true) || !isYoungerThan(START_PATIENCE)) {
          firstNews.complete(true);
        }
        Thread.sleep(firstNews.isDone() ? PING_EVERY : RETRY_EVERY);
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }

  Optional<byte[]> ask(
      Wire.Call call, Map<String, String> terms, byte[] request, Duration patience) {
    firstNews.join();
    Optional<Caller.Failure> known = pingFailure;
    try {
      if (known.isPresent()) {
        throw known.get();
      }
      byte[] answer = caller.call(call, terms, request, patience);
      hasServed = true;
      hasWarned.set(false);
      return Optional.of(answer);
    } catch (Caller.Failure e) {
      if (e.isRefusal && !hasServed && isYoungerThan(EARLY)) {
        throw new BatchbusException(
            "the peer %s refuses: %s".formatted(caller.address, e.getMessage()), e);
      }
      if (!hasWarned.getAndSet(true)) {
        warn.accept(
            "the peer %s is out of reach, so its samples come from storage until it returns: %s"
                .formatted(caller.address, e.getMessage()));
      }
      return Optional.empty();
    }
  }

  @Override
  public void close() {
    thread.interrupt();
    firstNews.complete(true);
    caller.close();
  }
}
