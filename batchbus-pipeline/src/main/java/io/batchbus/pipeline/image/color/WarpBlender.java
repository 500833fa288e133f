package io.batchbus.pipeline.image.color;

import io.batchbus.pipeline.image.geometry.Filter;
import java.util.Arrays;

/**
 * Interpolates the rows of one warp. It fetches one tap for a whole row at a time, so that the
 * arithmetic is in short loops over equal indices, which the compiler vectorises.
 */
final class WarpBlender {
  /**
   * Sums are rounded down, as in Pillow. This keeps a float's error from costing a flat area a
   * level.
   */
  private static final float SLACK = 0x1p-11f;

  final WarpTaps across;
  final WarpTaps down;
  private final int[] source;
  private final int[] pixels;
  private final float[][] sums;

  WarpBlender(Filter filter, int[] source, int width, int height) {
    this.source = source;
    across = new WarpTaps(filter, width, 1, width);
    down = new WarpTaps(filter, height, width, width);
    pixels = new int[width];
    sums = new float[3][width];
  }

  /** Stores the pixels whose taps have been computed. */
  void blend(int[] target, int at, int count) {
    for (float[] channel : sums) {
      Arrays.fill(channel, 0, count, SLACK);
    }
    for (int j = 0; j < down.count; j++) {
      for (int i = 0; i < across.count; i++) {
        fetch(source, across.offsets[i], down.offsets[j], pixels, count);
        for (int channel = 0; channel < 3; channel++) {
          add(pixels, 8 * channel, across.weights[i], down.weights[j], sums[channel], count);
        }
      }
    }
    Arrays.fill(pixels, 0, count, 0);
    for (int channel = 0; channel < 3; channel++) {
      pack(sums[channel], 8 * channel, pixels, count);
    }
    System.arraycopy(pixels, 0, target, at, count);
  }

  private static void fetch(int[] source, int[] columns, int[] lines, int[] pixels, int count) {
    for (int x = 0; x < count; x++) {
      pixels[x] = source[lines[x] + columns[x]];
    }
  }

  private static void add(
      int[] pixels, int shift, float[] across, float[] down, float[] sums, int count) {
    for (int x = 0; x < count; x++) {
      sums[x] += across[x] * down[x] * (float) ((pixels[x] >> shift) & 0xff);
    }
  }

  private static void pack(float[] sums, int shift, int[] pixels, int count) {
    for (int x = 0; x < count; x++) {
      pixels[x] |= Canvas.clamp((int) sums[x]) << shift;
    }
  }
}
