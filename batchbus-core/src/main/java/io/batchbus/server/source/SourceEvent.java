package io.batchbus.server.source;

import io.batchbus.planner.plan.Action;
import io.batchbus.protocol.Frame;
import java.util.List;
import java.util.OptionalDouble;

/** What a {@link BlockPreparer} reports. */
public sealed interface SourceEvent {
  /**
   * A block is ready, with those of the ordered samples that were good. {@code last} marks the
   * empty one that ends a sequential pass.
   *
   * @param bucketKey under bucketing, that of its one row; NaN if its sample is bad
   */
  record Prepared(
      Action.Prepare order,
      List<Long> samples,
      long offset,
      int rows,
      boolean last,
      OptionalDouble bucketKey)
      implements SourceEvent {
    public Prepared(Action.Prepare order, List<Long> samples, long offset, int rows, boolean last) {
      this(order, samples, offset, rows, last, OptionalDouble.empty());
    }
  }

  /** A sample is bad. Comes before the block that lacks it. */
  record Skipped(long sample, String warning, String forConsumers) implements SourceEvent {}

  /** A sample that was bad is worth another try. */
  record Recovered(long sample) implements SourceEvent {}

  /** The look for new samples with that number has ended. */
  record Rescanned(long number, int size) implements SourceEvent {}

  /** The producer has ended the stream on purpose. */
  record Ended(String reason) implements SourceEvent {}

  /** The user's loader has printed something. */
  record Printed(Frame.Output output) implements SourceEvent {}
}
