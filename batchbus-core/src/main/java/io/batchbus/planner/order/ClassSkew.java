package io.batchbus.planner.order;

import io.batchbus.source.Pieces;
import java.util.Comparator;
import java.util.Optional;
import java.util.function.IntToLongFunction;
import java.util.stream.IntStream;
import java.util.stream.LongStream;

/**
 * How many distinct classes a batch has on average, when it is shuffled in windows and when it is
 * shuffled uniformly. It depends on nothing but the pieces and the labels, so every node and every
 * start measures the same.
 */
public record ClassSkew(int batchSize, double inWindows, double uniform) {
  /** Few classes show their skew in small batches, and many in large ones. */
  private static final int[] BATCH_SIZES = {16, 64, 256, 1024};

  private static final int PASSES = 8;
  private static final int ROWS_PER_PASS = 8192;

  /** Above the 90% that is promised, since one epoch's windows can be worse than the average. */
  private static final double LEAST_SHARE = 0.95;

  /** Returns the skew at the batch size where it is worst, unless windows mix well at all sizes. */
  public static Optional<ClassSkew> of(Pieces pieces, IntToLongFunction labels) {
    long size = pieces.start(pieces.count());
    return IntStream.of(BATCH_SIZES)
        .mapToObj(
            batch ->
                new ClassSkew(
                    (int) Math.min(batch, size),
                    classesInBatch(Optional.of(pieces), size, batch, labels),
                    classesInBatch(Optional.empty(), size, batch, labels)))
        .min(Comparator.comparingDouble(ClassSkew::share))
        .filter(skew -> skew.share() < LEAST_SHARE);
  }

  public double share() {
    return inWindows / uniform;
  }

  /** Looks at batches from all over some passes. */
  private static double classesInBatch(
      Optional<Pieces> pieces, long size, int batchSize, IntToLongFunction labels) {
    long rows = Math.min(batchSize, size);
    long batches = Math.min(ROWS_PER_PASS, size) / rows;
    long classes = 0;
    for (int pass = 0; pass < PASSES; pass++) {
      WindowedShuffle order = new WindowedShuffle(pieces, size, 0, pass);
      for (long batch = 0; batch < batches; batch++) {
        long first = size / rows * batch / batches * rows;
        classes +=
            LongStream.range(first, first + rows)
                .map(position -> labels.applyAsLong((int) order.sampleAt(position)))
                .distinct()
                .count();
      }
    }
    return (double) classes / (PASSES * batches);
  }
}
