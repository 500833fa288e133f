package io.batchbus.pipeline.image.resample;

import static io.batchbus.pipeline.image.resample.ResamplePlan.BITS;
import static io.batchbus.pipeline.image.resample.ResamplePlan.CHANNEL;
import static io.batchbus.pipeline.image.resample.ResamplePlan.ROUNDER;
import static io.batchbus.pipeline.image.resample.ResamplePlan.STEPS_PER_LEVEL;

import io.batchbus.pipeline.image.decode.Pixels;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.Arrays;

/** The two halves of a {@link ResamplePlan} as plain loops, with the same bits as on vectors. */
final class PlainKernels {
  private int[] pixels = new int[0];
  private float[] sums = new float[0];

  void blendRows(ResamplePlan blend, Pixels source, int y) {
    int width = source.width();
    if (pixels.length < width) {
      pixels = new int[width];
      sums = new float[3 * width];
    }
    Arrays.fill(sums, 0, 3 * width, 0);
    for (int tap = 0; tap < blend.down.count[y]; tap++) {
      long at = source.offset(0, blend.down.first[y] + tap);
      MemorySegment.copy(source.memory(), ValueLayout.JAVA_INT_UNALIGNED, at, pixels, 0, width);
      addRow(blend.down.weights[tap * blend.height + y], width);
    }
    for (int x = 0; x < width; x++) {
      int red = rounded(sums[3 * x] * STEPS_PER_LEVEL);
      int green = rounded(sums[3 * x + 1] * (STEPS_PER_LEVEL / 0x100));
      int blue = rounded(sums[3 * x + 2] * (STEPS_PER_LEVEL / 0x10000));
      blend.line[x] = (red & CHANNEL) | (green << BITS) | (blue << (2 * BITS));
    }
  }

  private void addRow(float weight, int width) {
    for (int x = 0; x < width; x++) {
      sums[3 * x] += weight * (float) (pixels[x] & 0xff);
      sums[3 * x + 1] += weight * (float) (pixels[x] & 0xff00);
      sums[3 * x + 2] += weight * (float) (pixels[x] & 0xff0000);
    }
  }

  void blendColumns(ResamplePlan blend) {
    Taps across = blend.across;
    int capacity = blend.capacity;
    for (int x = 0; x < blend.width; x++) {
      float red = 0;
      float green = 0;
      float blue = 0;
      for (int tap = 0; tap < across.maxCount; tap++) {
        int pixel = blend.line[across.first[x] + tap];
        float weight = across.weights[tap * capacity + x];
        red += weight * (float) (pixel & CHANNEL);
        green += weight * (float) (pixel & (CHANNEL << BITS));
        blue += weight * (float) (pixel & (CHANNEL << (2 * BITS)));
      }
      blend.outputRow[x] = clamped(red, ResamplePlan.HIGHEST_RED) * blend.scale[0] + blend.bias[0];
      blend.outputRow[capacity + x] =
          clamped(green, ResamplePlan.HIGHEST_GREEN) * blend.scale[1] + blend.bias[1];
      blend.outputRow[2 * capacity + x] =
          clamped(blue, ResamplePlan.HIGHEST_BLUE) * blend.scale[2] + blend.bias[2];
    }
  }

  private static int rounded(float steps) {
    return Math.min(
        Math.max(Float.floatToRawIntBits(steps + ROUNDER), ResamplePlan.LOWEST_ROUNDED),
        ResamplePlan.HIGHEST_ROUNDED);
  }

  private static float clamped(float sum, int highest) {
    return Float.intBitsToFloat(Math.min(Math.max(Float.floatToRawIntBits(sum), 0), highest));
  }
}
