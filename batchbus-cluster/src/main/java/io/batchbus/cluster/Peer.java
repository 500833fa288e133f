package io.batchbus.cluster;

import io.batchbus.BatchbusException;
import java.time.Duration;
import java.util.Arrays;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;

/**
 * Another node, and whether it is worth asking. A thread pings it, so that no request has to find
 * out.
 */
final class Peer implements AutoCloseable {
  /** The answer to a ping, once the source is listed. Until then it is empty. */
  static final byte[] HAS_SAMPLES = {1};

  private static final Duration PING_EVERY = Duration.ofSeconds(1);
  private static final Duration RETRY_EVERY = Duration.ofMillis(250);
  private static final Duration PING_PATIENCE = Duration.ofSeconds(5);

  /** Nodes start at about the same time, and what is asked meanwhile would be read twice. */
  private static final Duration START_PATIENCE = Duration.ofSeconds(15);

  /**
   * A refusal this soon after the first request is a mistake in the job's options. A later one may
   * be a stranger's.
   */
  private static final Duration EARLY = Duration.ofMinutes(2);

  private final RpcClient caller;
  private final Map<String, String> place;
  private final Consumer<String> warn;
  private final CompletableFuture<Boolean> firstNews = new CompletableFuture<>();
  private final CompletableFuture<Boolean> firstListing = new CompletableFuture<>();
  private final CompletableFuture<Long> firstAskNs = new CompletableFuture<>();
  private final Thread thread =
      Thread.ofPlatform().name("batchbus-peer").daemon().unstarted(this::watch);
  private final AtomicBoolean hasWarned = new AtomicBoolean();
  private final long startNs = System.nanoTime();
  private volatile Optional<RpcClient.Failure> pingFailure = Optional.empty();
  private volatile boolean hasSamples;
  private volatile boolean hasServed;

  Peer(RpcClient caller, Map<String, String> place, Consumer<String> warn) {
    this.caller = caller;
    this.place = place;
    this.warn = warn;
    thread.start();
  }

  private static boolean isWithin(Duration span, long sinceNs) {
    return System.nanoTime() - sinceNs < span.toNanos();
  }

  private void watch() {
    try {
      while (true) {
        ping();
        if (pingFailure.map(e -> e.isRefusal).orElse(true) || !isWithin(START_PATIENCE, startNs)) {
          firstNews.complete(true);
        }
        if (hasSamples || (pingFailure.isPresent() && firstNews.isDone())) {
          firstListing.complete(true);
        }
        Thread.sleep(firstListing.isDone() ? PING_EVERY : RETRY_EVERY);
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }

  private void ping() throws InterruptedException {
    boolean hadSamples = hasSamples;
    try {
      hasSamples =
          Arrays.equals(
              HAS_SAMPLES, caller.call(RpcFormat.Call.PING, place, new byte[0], PING_PATIENCE));
      pingFailure = Optional.empty();
    } catch (RpcClient.Failure e) {
      pingFailure = Optional.of(e);
      hasSamples = false;
      if (Thread.interrupted()) {
        throw new InterruptedException();
      }
    }
    if (pingFailure.isPresent() || (hadSamples && !hasSamples)) {
      caller.reset();
    }
  }

  /** A call for a sample would wait for as long as the peer lists its source. */
  private void requireReady(RpcFormat.Call call) throws RpcClient.Failure {
    boolean needsListing = call == RpcFormat.Call.SAMPLE;
    firstNews.join();
    if (needsListing) {
      firstListing.completeOnTimeout(false, START_PATIENCE.toSeconds(), TimeUnit.SECONDS).join();
    }
    Optional<RpcClient.Failure> known = pingFailure;
    if (known.isPresent()) {
      throw known.get();
    }
    if (needsListing && !hasSamples) {
      throw new RpcClient.Failure("it is still listing its source", false);
    }
  }

  Optional<byte[]> ask(
      RpcFormat.Call call, Map<String, String> terms, byte[] request, Duration patience) {
    firstAskNs.complete(System.nanoTime());
    try {
      requireReady(call);
      byte[] answer = caller.call(call, terms, request, patience);
      hasServed = true;
      hasWarned.set(false);
      return Optional.of(answer);
    } catch (RpcClient.Failure e) {
      if (e.isRefusal && !hasServed && isWithin(EARLY, firstAskNs.join())) {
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
    firstListing.complete(true);
    caller.close();
  }
}
