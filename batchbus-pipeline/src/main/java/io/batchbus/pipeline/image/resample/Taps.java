package io.batchbus.pipeline.image.resample;

import io.batchbus.pipeline.image.geometry.Axis;
import io.batchbus.pipeline.image.geometry.Border;
import io.batchbus.pipeline.image.geometry.Filter;
import java.util.Arrays;

/**
 * For each output pixel of one axis, the source pixels that it averages and their weights: a filter
 * that widens when shrinking, which is Pillow's antialiased resize. Padding of one colour has no
 * taps. It is reused from image to image.
 */
final class Taps {
  /**
   * The source's pixels, each of which is the mean of that many of the picture's, in that stretch.
   */
  record Cells(int size, int start, int length) {}

  /** Each output's first source pixel, counted from {@link #sourceFrom}. */
  final int[] first;

  final int[] count;

  /** Tap {@code t} of output {@code i} is at {@code t * first.length + i}. Unused ones are 0. */
  float[] weights = new float[0];

  int maxCount;
  int sourceFrom;
  int sourceTo;

  /** Takes the number of outputs, rounded up to whole vectors. */
  Taps(int capacity) {
    first = new int[capacity];
    count = new int[capacity];
  }

  void compute(Axis axis, Cells cells, Filter filter, Border.Mode padding) {
    double scale = axis.shrinkage() / cells.size;
    double start = (double) (axis.sourceStart() - cells.start) / cells.size;
    double end = start + (double) axis.sourceLength() / cells.size;
    int firstCell = (int) Math.max(0, Math.round(start));
    int cellCount = (int) Math.min(cells.length / cells.size, Math.round(end)) - firstCell;
    double radius = filter == Filter.BICUBIC ? 2 * Math.max(1, scale) : Math.max(1, scale);
    int needed = (2 * (int) Math.ceil(radius) + 1) * first.length;
    if (weights.length < needed) {
      weights = new float[needed];
    }
    Arrays.fill(weights, 0, needed, 0);
    maxCount = 0;
    int from = Integer.MAX_VALUE;
    int to = 0;
    for (int i = 0; i < first.length; i++) {
      long pixel = i < axis.length() ? axis.scaledPixel(i, padding) : Axis.PADDING;
      count[i] = 0;
      if (pixel != Axis.PADDING) {
        weigh(i, start - firstCell + ((double) pixel + 0.5) * scale, radius, cellCount, filter);
        maxCount = Math.max(maxCount, count[i]);
        from = Math.min(from, first[i]);
        to = Math.max(to, first[i] + count[i]);
      }
    }
    if (maxCount == 0) { // All is padding, but a decoder needs a pixel to decode.
      from = 0;
      to = 1;
    }
    for (int i = 0; i < first.length; i++) {
      // Padding points at its neighbour's pixels, so that nearby outputs always read nearby.
      first[i] = count[i] > 0 ? first[i] - from : i > 0 ? first[i - 1] : 0;
    }
    sourceFrom = firstCell + from;
    sourceTo = firstCell + to;
  }

  private void weigh(int output, double centre, double radius, int sourceLength, Filter filter) {
    if (filter == Filter.NEAREST) {
      first[output] = Math.min(sourceLength - 1, (int) centre);
      count[output] = 1;
      weights[output] = 1;
      return;
    }
    // Exactly the pixels whose centres are nearer than the radius.
    int from = Math.max(0, (int) Math.floor(centre - radius + 0.5));
    int to = Math.min(sourceLength, (int) Math.ceil(centre + radius - 0.5));
    double sum = 0;
    for (int pixel = from; pixel < to; pixel++) {
      sum += weight(filter, Math.abs(pixel + 0.5 - centre), radius);
    }
    double share = 1 / sum;
    for (int pixel = from; pixel < to; pixel++) {
      weights[(pixel - from) * first.length + output] =
          (float) (weight(filter, Math.abs(pixel + 0.5 - centre), radius) * share);
    }
    first[output] = from;
    count[output] = to - from;
  }

  private static double weight(Filter filter, double distance, double radius) {
    return filter == Filter.BICUBIC ? cubic(2 * distance / radius) : radius - distance;
  }

  /** Returns the cubic convolution kernel of Keys, with a = -0.5, at a distance of up to 2. */
  private static double cubic(double distance) {
    return distance < 1
        ? (1.5 * distance - 2.5) * distance * distance + 1
        : (((distance - 5) * distance + 8) * distance - 4) * -0.5;
  }
}
