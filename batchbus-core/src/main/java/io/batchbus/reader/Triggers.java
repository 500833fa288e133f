package io.batchbus.reader;

import io.batchbus.Keep;
import java.time.Duration;
import java.util.Iterator;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Predicate;

/**
 * Waits for new samples of a growing source, and fixes a training set whenever one of its
 * conditions is met. {@link BatchReader#triggers} makes it. It is for one thread.
 *
 * {@snippet :
 * for (Trigger trigger : reader.triggers().samples(1000).window(3).limit(50_000, Keep.NEWEST)) {
 *   for (SharedBatch batch : reader) {
 *     try (batch) { step(batch); }
 *   }
 * }
 * }
 *
 * <p>A method throws {@link IllegalArgumentException} for an amount or a time that is not positive.
 */
public final class Triggers implements Iterable<Trigger> {
  private final EpochReader reader;
  private int samples;
  private Optional<Duration> period = Optional.empty();
  private Optional<Predicate<long[]>> when = Optional.empty();
  private int window = Integer.MAX_VALUE;
  private int limit;
  private Keep keep = Keep.NEWEST;
  private int epochs = 1;
  private int start;
  private Optional<Duration> timeout = Optional.empty();

  Triggers(EpochReader reader) {
    this.reader = reader;
  }

  /** Fires after each run of exactly that many new samples. */
  public Triggers samples(int count) {
    samples = atLeast(1, count, "the number of samples");
    return this;
  }

  /** Fires after each such time in which some sample has come. */
  public Triggers every(Duration time) {
    period = Optional.of(positive(time));
    return this;
  }

  /** Fires if this says so of the new samples' numbers. It is asked whenever more have come. */
  public Triggers when(Predicate<long[]> condition) {
    when = Optional.of(condition);
    return this;
  }

  /** Trains on the samples of the last that many triggers. The default is all. */
  public Triggers window(int triggers) {
    window = atLeast(1, triggers, "the window");
    return this;
  }

  /** Cuts a training set to that many samples. */
  public Triggers limit(int count, Keep which) {
    limit = atLeast(1, count, "the limit");
    keep = Objects.requireNonNull(which);
    return this;
  }

  /**
   * Tells how many epochs the loop trains on each set, 1 by default. A checkpoint with fewer
   * resumes it.
   */
  public Triggers epochs(int count) {
    epochs = atLeast(0, count, "the number of epochs");
    return this;
  }

  /**
   * Counts the samples before that number as old ones. They are in the first training set, and fire
   * nothing.
   */
  public Triggers start(int sample) {
    start = atLeast(0, sample, "the start");
    return this;
  }

  /** Ends the loop if it has waited that long for a trigger. By default it never ends. */
  public Triggers timeout(Duration time) {
    timeout = Optional.of(positive(time));
    return this;
  }

  private static int atLeast(int least, int value, String what) {
    if (value < least) {
      throw new IllegalArgumentException(
          "%s must be at least %d, not %d".formatted(what, least, value));
    }
    return value;
  }

  private static Duration positive(Duration time) {
    if (!time.isPositive()) {
      throw new IllegalArgumentException("a time must be positive, not " + time);
    }
    return time;
  }

  /**
   * Returns an iterator whose {@code hasNext} waits for the next trigger, and fires it.
   *
   * @throws IllegalStateException if it has no condition
   */
  @Override
  public Iterator<Trigger> iterator() {
    if (samples == 0 && period.isEmpty() && when.isEmpty()) {
      throw new IllegalStateException("a trigger needs a condition. Call samples, every or when");
    }
    return new TriggerLoop(
        reader,
        new TriggerLoop.Policy(samples, period, when, window, limit, keep, epochs, start, timeout));
  }
}
