package io.batchbus.pipeline.image.color;

import io.batchbus.pipeline.recipe.step.Range;
import io.batchbus.source.SampleRandom;
import java.util.Arrays;
import java.util.stream.IntStream;

/**
 * Blurs with a kernel of that size, and mirrors the image at its edges.
 *
 * <p>A channel is one flat array with its margins, so each tap is a copy and one long loop over
 * equal indices, which the compiler vectorises.
 */
public record GaussianBlur(int kernelWidth, int kernelHeight, Range sigma) implements PixelOp {
  /** A tap this many deviations out weighs under a thousandth of a level. */
  private static final double REACH = 5;

  @Override
  public void apply(Canvas image, SampleRandom random) {
    double deviation = sigma.draw(random);
    float[] across = kernel(kernelWidth, deviation);
    float[] down = kernel(kernelHeight, deviation);
    int stride = image.width + across.length - 1;
    int rows = image.height + down.length - 1;
    int length = stride * rows + across.length;
    float[] padded = image.plane(0, length);
    float[] between = image.plane(1, length);
    float[] shifted = image.plane(2, length);
    for (int channel = 0; channel < 3; channel++) {
      for (int y = 0; y < rows; y++) {
        int from = mirror(y - down.length / 2, image.height) * image.width;
        padRow(image, from, channel, across.length / 2, padded, y * stride);
      }
      convolve(padded, down, stride, shifted, between, stride * image.height);
      convolve(between, across, 1, shifted, padded, stride * image.height);
      for (int y = 0; y < image.height; y++) {
        storeRow(padded, y * stride, image, y * image.width, 8 * channel);
      }
    }
  }

  private static float[] kernel(int size, double deviation) {
    int radius = Math.min(size / 2, (int) (REACH * deviation));
    double[] bell =
        IntStream.rangeClosed(-radius, radius)
            .mapToDouble(x -> StrictMath.exp(-0.5 * x * x / (deviation * deviation)))
            .toArray();
    double sum = Arrays.stream(bell).sum();
    float[] weights = new float[bell.length];
    for (int i = 0; i < bell.length; i++) {
      weights[i] = (float) (bell[i] / sum);
    }
    return weights;
  }

  private static int mirror(int place, int length) {
    int period = Math.max(1, 2 * (length - 1));
    int within = Math.floorMod(place, period);
    return Math.min(within, period - within);
  }

  private static void padRow(Canvas image, int from, int channel, int margin, float[] to, int at) {
    int[] pixels = image.pixels;
    int width = image.width;
    for (int x = 0; x < width; x++) {
      to[at + margin + x] = (float) Canvas.level(pixels[from + x], channel);
    }
    for (int x = 1; x <= margin; x++) {
      to[at + margin - x] = to[at + margin + mirror(-x, width)];
      to[at + margin + width - 1 + x] = to[at + margin + mirror(width - 1 + x, width)];
    }
  }

  private static void convolve(
      float[] source, float[] weights, int step, float[] shifted, float[] target, int count) {
    Arrays.fill(target, 0, count, 0);
    for (int tap = 0; tap < weights.length; tap++) {
      System.arraycopy(source, tap * step, shifted, 0, count);
      float weight = weights[tap];
      for (int i = 0; i < count; i++) {
        target[i] += weight * shifted[i];
      }
    }
  }

  private static void storeRow(float[] levels, int from, Canvas image, int at, int shift) {
    int[] pixels = image.pixels;
    int rest = ~(0xff << shift);
    for (int x = 0; x < image.width; x++) {
      pixels[at + x] = (pixels[at + x] & rest) | ((int) (levels[from + x] + 0.5f) << shift);
    }
  }
}
