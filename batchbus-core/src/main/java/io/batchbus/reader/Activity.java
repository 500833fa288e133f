package io.batchbus.reader;

import io.batchbus.protocol.Outline;
import java.util.Comparator;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;

/** What one reader of this process is doing, so that a job in training holds up no validation. */
final class Activity implements AutoCloseable {
  private static final Set<Activity> ALL = ConcurrentHashMap.newKeySet();

  /** Ranks a training stream above its validation stream. */
  private static final Comparator<Activity> WEIGHT =
      Comparator.<Activity, Boolean>comparing(activity -> activity.outline.shuffled())
          .thenComparingLong(a -> a.outline.samples().orElse(a.longestEpoch.get()));

  volatile boolean reading;

  private final String stream;
  private final Outline outline;
  private final AtomicLong longestEpoch = new AtomicLong();

  private Activity(String stream, Outline outline) {
    this.stream = stream;
    this.outline = outline;
  }

  static Activity register(String stream, Outline outline) {
    Activity activity = new Activity(stream, outline);
    ALL.add(activity);
    return activity;
  }

  void saw(long rowsInEpoch) {
    longestEpoch.accumulateAndGet(rowsInEpoch, Math::max);
  }

  boolean isBusyElsewhere() {
    return ALL.stream().anyMatch(other -> other.reading && other.outweighs(this));
  }

  /** On one stream, the idle reader may be all that is left of an earlier trial. */
  private boolean outweighs(Activity other) {
    return !equals(other) && (stream.equals(other.stream) || WEIGHT.compare(this, other) > 0);
  }

  @Override
  public void close() {
    ALL.remove(this);
  }
}
