package io.batchbus.pipeline.storage;

import io.batchbus.BatchbusException;
import io.batchbus.os.linux.ProcessLimits;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.io.IOException;
import java.nio.file.AccessDeniedException;
import java.nio.file.NoSuchFileException;
import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;

/**
 * Repeats a remote request after growing, jittered waits, until it has made no progress for the
 * stall timeout. The pauses that a store asks for are no stall, and have a limit of their own.
 */
final class RetryPolicy {
  /** The longest that a connection may be silent. */
  final Duration silence;

  private static final Duration MAX_SILENCE = Duration.ofSeconds(20);
  private static final int SILENCES_PER_STALL = 3;
  private static final long FIRST_WAIT_MS = 20;
  private static final long LONGEST_WAIT_MS = 5000;

  /** Three of the Hub's periods of five minutes. */
  private static final Duration MAX_PAUSES = Duration.ofMinutes(15);

  interface Attempt<T> {
    T run() throws IOException;
  }

  private record TimedFailure(IOException failure, long atNs) {}

  private final Duration stallTimeout;
  private final Duration maxPauses;
  private final Consumer<String> warn;
  private final AtomicBoolean hasWarned = new AtomicBoolean();
  private final AtomicInteger paused = new AtomicInteger();

  /** When descriptors run out, the request that gives up first may have failed in another way. */
  private volatile Optional<TimedFailure> atLimit = Optional.empty();

  RetryPolicy(Duration stallTimeout, Consumer<String> warn) {
    this(stallTimeout, Collections.max(List.of(stallTimeout, MAX_PAUSES)), warn);
  }

  private RetryPolicy(Duration stallTimeout, Duration maxPauses, Consumer<String> warn) {
    this.stallTimeout = stallTimeout;
    this.maxPauses = maxPauses;
    this.warn = warn;
    silence = Collections.min(List.of(MAX_SILENCE, stallTimeout.dividedBy(SILENCES_PER_STALL)));
  }

  /** Returns one that gives up after that long, also if the store asks it to wait. */
  RetryPolicy atMost(Duration limit) {
    Duration shorter = Collections.min(List.of(stallTimeout, limit));
    return new RetryPolicy(shorter, shorter, _ -> {});
  }

  boolean isThrottled() {
    return paused.get() > 0;
  }

  Retries of(String name) {
    return new Retries(name);
  }

  /** The attempts for one file. One thread uses it at a time. */
  final class Retries {
    private final String name;
    private long stalledNs;
    private long waitMs = FIRST_WAIT_MS;
    private Duration pauses = Duration.ZERO;

    private Retries(String name) {
      this.name = name;
    }

    /** Starts the limits anew. */
    void progressed() {
      stalledNs = 0;
      waitMs = FIRST_WAIT_MS;
      pauses = Duration.ZERO;
    }

    <T> T run(Attempt<T> attempt) throws NoSuchFileException {
      while (true) {
        long startNs = System.nanoTime();
        try {
          T result = attempt.run();
          stalledNs += System.nanoTime() - startNs;
          return result;
        } catch (NoSuchFileException e) {
          throw e;
        } catch (Throttled e) {
          pause(e);
        } catch (IOException e) {
          backOff(e, startNs);
        }
      }
    }

    private void backOff(IOException failure, long startNs) {
      if (ProcessLimits.explain(failure).isPresent()) {
        atLimit = Optional.of(new TimedFailure(failure, System.nanoTime()));
      }
      boolean isFirst = waitMs == FIRST_WAIT_MS;
      boolean hasStalled = stalledNs + System.nanoTime() - startNs >= stallTimeout.toNanos();
      if (!Storage.isRemote(name) || (hasStalled && !isFirst)) {
        throw givingUp(failure);
      }
      sleep(Duration.ofMillis(ThreadLocalRandom.current().nextLong(waitMs / 2, waitMs)));
      waitMs = Math.min(LONGEST_WAIT_MS, 2 * waitMs);
      stalledNs += System.nanoTime() - startNs;
    }

    private void pause(Throttled refusal) {
      pauses = pauses.plus(refusal.pause);
      String why = Printable.of(String.valueOf(refusal.getMessage()));
      if (pauses.compareTo(maxPauses) > 0) {
        throw new BatchbusException(
            "cannot read %s: %s. It asks to wait %s in all, and the limit is %s. Try later, or raise --stall-timeout"
                .formatted(shown(), why, Units.seconds(pauses), Units.seconds(maxPauses)),
            refusal);
      }
      if (!hasWarned.getAndSet(true)) {
        warn.accept(
            "waiting %s for %s, as its store asks: %s"
                .formatted(Units.seconds(refusal.pause), shown(), why));
      }
      paused.incrementAndGet();
      try {
        sleep(refusal.pause);
      } finally {
        paused.decrementAndGet();
      }
    }

    private void sleep(Duration time) {
      try {
        Thread.sleep(time);
      } catch (InterruptedException e) {
        Thread.currentThread().interrupt();
        throw new BatchbusException("interrupted while reading " + shown(), e);
      }
    }

    private String shown() {
      return Printable.of(Blob.shown(name));
    }

    private BatchbusException givingUp(IOException failure) {
      atLimit
          .filter(last -> System.nanoTime() - last.atNs < stallTimeout.toNanos())
          .ifPresent(last -> ProcessLimits.throwIfReached(last.failure));
      String message = Objects.requireNonNullElse(failure.getMessage(), failure.toString());
      String why =
          Printable.of(
              failure instanceof AccessDeniedException
                  ? "this user may not read " + message
                  : message.replace(name, shown()));
      return new BatchbusException(
          Storage.isRemote(name)
              ? "cannot read %s, after trying for %s: %s. Check the store, or raise --stall-timeout"
                  .formatted(shown(), Units.seconds(stallTimeout), why)
              : "cannot read %s: %s".formatted(shown(), why),
          failure);
    }
  }
}
