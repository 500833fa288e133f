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
 * Another node of a partitioned cache. A thread pings it, so that a request to a node that is down
 * fails at once instead of timing out.
 */
final class Peer implements AutoCloseable {
  /** The answer to a ping, once the source is listed. Until then it is empty. */
  static final byte[] HAS_SAMPLES = {1};

  private static final Duration PING_EVERY = Duration.ofSeconds(1);
  private static final Duration RETRY_EVERY = Duration.ofMillis(250);
  private static final Duration PING_TIMEOUT = Duration.ofSeconds(5);

  /**
   * How long to wait for a node that is still starting. Without the wait, both nodes would read its
   * samples from storage.
   */
  private static final Duration START_TIMEOUT = Duration.ofSeconds(15);

  /**
   * A refusal this soon after the first request means that the nodes' options differ, and fails the
   * stream. A later one may come from another job that has taken over the address.
   */
  private static final Duration STARTUP_PERIOD = Duration.ofMinutes(2);

  private final RpcClient client;
  private final Map<String, String> position;
  private final Consumer<String> warn;
  private final CompletableFuture<Boolean> firstContact = new CompletableFuture<>();
  private final CompletableFuture<Boolean> firstListing = new CompletableFuture<>();
  private final CompletableFuture<Long> firstAskNs = new CompletableFuture<>();
  private final Thread thread =
      Thread.ofPlatform().name("batchbus-peer").daemon().unstarted(this::watch);
  private final AtomicBoolean hasWarned = new AtomicBoolean();
  private final long startNs = System.nanoTime();
  private volatile Optional<RpcClient.Failure> pingFailure = Optional.empty();
  private volatile boolean hasSamples;
  private volatile boolean hasServed;

  Peer(RpcClient client, Map<String, String> position, Consumer<String> warn) {
    this.client = client;
    this.position = position;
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
        if (pingFailure.map(e -> e.isRefusal).orElse(true) || !isWithin(START_TIMEOUT, startNs)) {
          firstContact.complete(true);
        }
        if (hasSamples || (pingFailure.isPresent() && firstContact.isDone())) {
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
              HAS_SAMPLES, client.call(RpcFormat.Call.PING, position, new byte[0], PING_TIMEOUT));
      pingFailure = Optional.empty();
    } catch (RpcClient.Failure e) {
      pingFailure = Optional.of(e);
      hasSamples = false;
      if (Thread.interrupted()) {
        throw new InterruptedException();
      }
    }
    if (pingFailure.isPresent() || (hadSamples && !hasSamples)) {
      client.reset();
    }
  }

  /** A call for a sample would wait for as long as the peer lists its source. */
  private void requireReady(RpcFormat.Call call) throws RpcClient.Failure {
    boolean needsListing = call == RpcFormat.Call.SAMPLE;
    firstContact.join();
    if (needsListing) {
      firstListing.completeOnTimeout(false, START_TIMEOUT.toSeconds(), TimeUnit.SECONDS).join();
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
      RpcFormat.Call call, Map<String, String> settings, byte[] request, Duration timeout) {
    firstAskNs.complete(System.nanoTime());
    try {
      requireReady(call);
      byte[] answer = client.call(call, settings, request, timeout);
      hasServed = true;
      hasWarned.set(false);
      return Optional.of(answer);
    } catch (RpcClient.Failure e) {
      if (e.isRefusal && !hasServed && isWithin(STARTUP_PERIOD, firstAskNs.join())) {
        throw new BatchbusException(
            "the peer %s refuses: %s".formatted(client.address, e.getMessage()), e);
      }
      if (!hasWarned.getAndSet(true)) {
        warn.accept(
            "the peer %s is out of reach, so its samples come from storage until it returns: %s"
                .formatted(client.address, e.getMessage()));
      }
      return Optional.empty();
    }
  }

  @Override
  public void close() {
    thread.interrupt();
    firstContact.complete(true);
    firstListing.complete(true);
    client.close();
  }
}
