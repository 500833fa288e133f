package io.batchbus.pipeline.image.color;

import java.util.Arrays;
import java.util.function.Function;
import java.util.function.IntUnaryOperator;
import java.util.stream.IntStream;

/** Changes in which a level's new value depends only on its old one. */
public final class ToneOps {
  private static final int LEVELS = 256;

  private ToneOps() {}

  static void brightness(Canvas image, double factor) {
    mapAll(image, level -> ColorOps.blend(0, level, (float) factor));
  }

  static void contrast(Canvas image, double factor) {
    int[] pixels = image.pixels;
    int area = image.area();
    long sum = 0;
    for (int i = 0; i < area; i++) {
      sum += ColorOps.greyOf(pixels[i]);
    }
    int mean = (int) ((double) sum / area + 0.5);
    mapAll(image, level -> ColorOps.blend(mean, level, (float) factor));
  }

  public static void posterize(Canvas image, int bits) {
    mapAll(image, level -> level & (0xff00 >> bits));
  }

  /** Inverts the levels from the threshold up. */
  public static void solarize(Canvas image, double threshold) {
    mapAll(image, level -> level < threshold ? level : 0xff - level);
  }

  static void raiseLowerHalf(Canvas image, int amount) {
    mapAll(image, level -> level < LEVELS / 2 ? Canvas.clamp(level + amount) : level);
  }

  /** Stretches each channel over all levels. */
  public static void autocontrast(Canvas image) {
    mapByHistogram(
        image,
        counts -> {
          int[] used = usedLevels(counts);
          if (used.length < 2) {
            return level -> level;
          }
          double scale = 255.0 / (used[used.length - 1] - used[0]);
          return level -> Canvas.clamp((int) (level * scale - used[0] * scale));
        });
  }

  /** Makes each channel's levels about equally frequent. */
  public static void equalize(Canvas image) {
    mapByHistogram(
        image,
        counts -> {
          int[] used = usedLevels(counts);
          int step = (image.area() - counts[used[used.length - 1]]) / (LEVELS - 1);
          int[] upTo = counts.clone();
          for (int level = 1; level < LEVELS; level++) {
            upTo[level] += upTo[level - 1];
          }
          return level ->
              step == 0 ? level : Canvas.clamp((upTo[level] - counts[level] + step / 2) / step);
        });
  }

  private static int[] usedLevels(int[] counts) {
    return IntStream.range(0, LEVELS).filter(level -> counts[level] > 0).toArray();
  }

  private static void mapByHistogram(Canvas image, Function<int[], IntUnaryOperator> curveOf) {
    int[] red = new int[LEVELS];
    int[] green = new int[LEVELS];
    int[] blue = new int[LEVELS];
    int[] pixels = image.pixels;
    for (int i = 0, area = image.area(); i < area; i++) {
      red[pixels[i] & 0xff]++;
      green[(pixels[i] >> 8) & 0xff]++;
      blue[(pixels[i] >> 16) & 0xff]++;
    }
    map(image, table(curveOf.apply(red)), table(curveOf.apply(green)), table(curveOf.apply(blue)));
  }

  private static void mapAll(Canvas image, IntUnaryOperator curve) {
    int[] table = table(curve);
    map(image, table, table, table);
  }

  private static int[] table(IntUnaryOperator curve) {
    int[] table = new int[LEVELS];
    Arrays.setAll(table, curve);
    return table;
  }

  private static void map(Canvas image, int[] red, int[] green, int[] blue) {
    int[] pixels = image.pixels;
    for (int i = 0, area = image.area(); i < area; i++) {
      int pixel = pixels[i];
      pixels[i] =
          red[pixel & 0xff]
              | (green[(pixel >> 8) & 0xff] << 8)
              | (blue[(pixel >> 16) & 0xff] << 16);
    }
  }
}
