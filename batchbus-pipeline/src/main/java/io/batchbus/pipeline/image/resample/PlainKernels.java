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

  void blendRows(ResamplePlan plan, Pixels source, int y) {
    int width = source.width();
    if (pixels.length < width) {
      pixels = new int[width];
      sums = new float[3 * width];
    }
    Arrays.fill(sums, 0, 3 * width, 0);
    for (int tap = 0; tap < plan.down.count[y]; tap++) {
      long at = source.offset(0, plan.down.first[y] + tap);
      MemorySegment.copy(source.memory(), ValueLayout.JAVA_INT_UNALIGNED, at, pixels, 0, width);
      addRow(plan.down.weights[tap * plan.height + y], width);
    }
    for (int x = 0; x < width; x++) {
      int red = rounded(sums[3 * x] * STEPS_PER_LEVEL);
      int green = rounded(sums[3 * x + 1] * (STEPS_PER_LEVEL / 0x100));
      int blue = rounded(sums[3 * x + 2] * (STEPS_PER_LEVEL / 0x10000));
      plan.line[x] = (red & CHANNEL) | (green << BITS) | (blue << (2 * BITS));
    }
  }

  private void addRow(float weight, int width) {
    for (int x = 0; x < width; x++) {
      sums[3 * x] += weight * (float) (pixels[x] & 0xff);
      sums[3 * x + 1] += weight * (float) (pixels[x] & 0xff00);
      sums[3 * x + 2] += weight * (float) (pixels[x] & 0xff0000);
    }
  }

  void blendColumns(ResamplePlan plan) {
    Taps across = plan.across;
    int capacity = plan.capacity;
    for (int x = 0; x < plan.width; x++) {
      float red = 0;
      float green = 0;
      float blue = 0;
      for (int tap = 0; tap < across.maxCount; tap++) {
        int pixel = plan.line[across.first[x] + tap];
        float weight = across.weights[tap * capacity + x];
        red += weight * (float) (pixel & CHANNEL);
        green += weight * (float) (pixel & (CHANNEL << BITS));
        blue += weight * (float) (pixel & (CHANNEL << (2 * BITS)));
      }
      plan.outputRow[x] = clamped(red, ResamplePlan.HIGHEST_RED) * plan.scale[0] + plan.bias[0];
      plan.outputRow[capacity + x] =
          clamped(green, ResamplePlan.HIGHEST_GREEN) * plan.scale[1] + plan.bias[1];
      plan.outputRow[2 * capacity + x] =
          clamped(blue, ResamplePlan.HIGHEST_BLUE) * plan.scale[2] + plan.bias[2];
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
