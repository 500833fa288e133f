package io.batchbus.reader;

import io.batchbus.protocol.EpochInfo;
import java.util.Comparator;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;

/** What one reader of this process is doing, so that a job in training holds up no validation. */
final class ReaderActivity implements AutoCloseable {
  private static final Set<ReaderActivity> ALL = ConcurrentHashMap.newKeySet();

  /** Ranks a training stream above its validation stream. */
  private static final Comparator<ReaderActivity> WEIGHT =
      Comparator.<ReaderActivity, Boolean>comparing(activity -> activity.epochInfo.shuffled())
          .thenComparingLong(a -> a.epochInfo.samples().orElse(a.longestEpoch.get()));

  volatile boolean reading;

  private final String stream;
  private final EpochInfo epochInfo;
  private final AtomicLong longestEpoch = new AtomicLong();

  private ReaderActivity(String stream, EpochInfo epochInfo) {
    this.stream = stream;
    this.epochInfo = epochInfo;
  }

  static ReaderActivity register(String stream, EpochInfo epochInfo) {
    ReaderActivity activity = new ReaderActivity(stream, epochInfo);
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
  private boolean outweighs(ReaderActivity other) {
    return !equals(other) && (stream.equals(other.stream) || WEIGHT.compare(this, other) > 0);
  }

  @Override
  public void close() {
    ALL.remove(this);
  }
}
