package io.batchbus.pipeline.image.resample;

import io.batchbus.pipeline.image.decode.Pixels;

/**
 * Resizes, pads, flips and normalises in one pass, from decoded pixels into rows of floats. Nothing
 * but one line and one output row is ever stored.
 *
 * <p>Vectors beat plain loops once they are compiled, but that takes a second, during which they
 * crawl. So a resampler starts on plain loops. When it has been in use for a while it races the two
 * on a row now and then, which gets the vectors compiled, until they win. Racing gets no more time
 * than the plain loops.
 */
public final class Resampler {
  private static final long RACE_AFTER_NS = 300_000_000L;
  private static final boolean HAS_VECTORS =
      ModuleLayer.boot().findModule("jdk.incubator.vector").isPresent();
  private static final int ROWS_PER_RACE = 32;
  private static final int WINS_IN_A_ROW = 8;

  private final PlainKernels plain = new PlainKernels();
  private long plainNs;
  private long racingNs;
  private long rows;
  private int wins;

  /** Takes the part of the source that the plan asked for. */
  public void write(ResamplePlan plan, Pixels source, RowSink sink) {
    for (int y = 0; y < plan.height; y++) {
      if (wins == WINS_IN_A_ROW) {
        blendOnVectors(plan, source, y);
      } else {
        warmUp(plan, source, y);
      }
      plan.fillPadding(y);
      sink.accept(plan.outputRow, plan.capacity, y);
    }
  }

  private static void blendOnVectors(ResamplePlan plan, Pixels source, int y) {
    VectorKernels.blendRows(plan, source, y);
    VectorKernels.blendColumns(plan);
  }

  private void warmUp(ResamplePlan plan, Pixels source, int y) {
    long startNs = System.nanoTime();
    plain.blendRows(plan, source, y);
    plain.blendColumns(plan);
    long middleNs = System.nanoTime();
    plainNs += middleNs - startNs;
    if (HAS_VECTORS && plainNs - RACE_AFTER_NS > racingNs && rows++ % ROWS_PER_RACE == 0) {
      blendOnVectors(plan, source, y);
      long vectorNs = System.nanoTime() - middleNs;
      racingNs += vectorNs;
      wins = vectorNs < middleNs - startNs ? wins + 1 : 0;
    }
  }
}
