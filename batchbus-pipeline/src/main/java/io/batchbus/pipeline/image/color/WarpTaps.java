package io.batchbus.pipeline.image.color;

import io.batchbus.pipeline.image.geometry.Filter;
import java.util.Arrays;

/** For one row of a warp and one direction of its source, the pixels to blend and their weights. */
final class WarpTaps {
  /** A place in the source is a long with this many bits of fraction. */
  static final int FRACTION = 32;

  private static final long HALF = 1L << (FRACTION - 1);

  /** For each tap and output pixel, this direction's part of the source pixel's index. */
  final int[][] offsets;

  final float[][] weights;
  int count;

  private final Filter filter;
  private final int length;
  private final int stride;
  private final int[] before;
  private final int[] fractions;

  WarpTaps(Filter filter, int length, int stride, int outputs) {
    this.filter = filter;
    this.length = length;
    this.stride = stride;
    offsets = new int[4][outputs];
    weights = new float[4][outputs];
    before = new int[outputs];
    fractions = new int[outputs];
  }

  void compute(long start, long step, int outputs) {
    long place = start - HALF;
    // A shift or a shear lands on whole pixels in one direction, where one tap is enough.
    boolean isWhole = (int) place == 0 && (int) step == 0;
    for (int i = 0; i < outputs; i++, place += step) {
      before[i] = (int) (place >> FRACTION);
      fractions[i] = (int) place >>> 8;
    }
    if (isWhole) {
      count = 1;
      Arrays.fill(weights[0], 0, outputs, 1);
    } else if (filter == Filter.BILINEAR) {
      count = 2;
      weighLinearly(outputs);
    } else {
      count = 4;
      weighCubically(outputs);
    }
    for (int tap = 0; tap < count; tap++) {
      locate(offsets[tap], tap - (count - 1) / 2, outputs);
    }
  }

  private void locate(int[] target, int distance, int outputs) {
    for (int i = 0; i < outputs; i++) {
      target[i] = Math.min(Math.max(before[i] + distance, 0), length - 1) * stride;
    }
  }

  private void weighLinearly(int outputs) {
    float[] first = weights[0];
    float[] second = weights[1];
    for (int i = 0; i < outputs; i++) {
      float gone = (float) fractions[i] * 0x1p-24f;
      first[i] = 1 - gone;
      second[i] = gone;
    }
  }

  /** Keys's kernel with a = -1: the straight line between the middle two, bent by the outer two. */
  private void weighCubically(int outputs) {
    float[] first = weights[0];
    float[] second = weights[1];
    float[] third = weights[2];
    float[] fourth = weights[3];
    for (int i = 0; i < outputs; i++) {
      float gone = (float) fractions[i] * 0x1p-24f;
      float left = 1 - gone;
      float early = gone * left * left;
      float late = gone * gone * left;
      first[i] = -early;
      second[i] = left + early;
      third[i] = gone + late;
      fourth[i] = -late;
    }
  }
}
