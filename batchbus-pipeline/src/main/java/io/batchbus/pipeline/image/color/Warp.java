package io.batchbus.pipeline.image.color;

import io.batchbus.pipeline.image.geometry.Filter;

/**
 * Moves an image's pixels.
 *
 * @param fill the pixel for what comes from outside it
 */
public record Warp(Filter filter, int fill) {
  /** A place in the source is a long with this many bits of fraction. */
  private static final int FRACTION = 32;

  private static final long HALF = 1L << (FRACTION - 1);

  void apply(Canvas image, Affine map) {
    int[] source = image.takePixels();
    long stepX = fixed(map.xx());
    long stepY = fixed(map.yx());
    for (int y = 0; y < image.height; y++) {
      long fromX = fixed(map.xx() * 0.5 + map.xy() * (y + 0.5) + map.x0());
      long fromY = fixed(map.yx() * 0.5 + map.yy() * (y + 0.5) + map.y0());
      warpRow(source, image, y, fromX, fromY, stepX, stepY);
    }
  }

  private static long fixed(double place) {
    return Math.round(place * (1L << FRACTION));
  }

  private void warpRow(
      int[] source, Canvas image, int row, long fromX, long fromY, long stepX, long stepY) {
    int width = image.width;
    int height = image.height;
    int[] target = image.pixels;
    long x = fromX;
    long y = fromY;
    for (int at = row * width, end = at + width; at < end; at++, x += stepX, y += stepY) {
      int column = (int) (x >> FRACTION);
      int line = (int) (y >> FRACTION);
      if (column < 0 || column >= width || line < 0 || line >= height) {
        target[at] = fill;
      } else if (filter == Filter.NEAREST) {
        target[at] = source[line * width + column];
      } else if (filter == Filter.BILINEAR) {
        target[at] = bilinear(source, width, height, x - HALF, y - HALF);
      } else {
        target[at] = bicubic(source, width, height, x - HALF, y - HALF);
      }
    }
  }

  private static int bilinear(int[] source, int width, int height, long x, long y) {
    int left = Math.max((int) (x >> FRACTION), 0);
    int right = Math.min((int) (x >> FRACTION) + 1, width - 1);
    int top = Math.max((int) (y >> FRACTION), 0) * width;
    int bottom = Math.min((int) (y >> FRACTION) + 1, height - 1) * width;
    long across = (x >> 20) & 0xfff;
    long down = (y >> 20) & 0xfff;
    long both = (across * down) >> 12;
    long sums =
        spread(source[top + left]) * (0x1000 - across - down + both)
            + spread(source[top + right]) * (across - both)
            + spread(source[bottom + left]) * (down - both)
            + spread(source[bottom + right]) * both;
    return (int) (((sums >> 12) & 0xff) | ((sums >> 24) & 0xff00) | ((sums >> 36) & 0xff0000));
  }

  /** Gives each channel 20 bits, so that one multiplication weighs all three. */
  private static long spread(int pixel) {
    return (pixel & 0xffL) | ((pixel & 0xff00L) << 12) | ((pixel & 0xff0000L) << 24);
  }

  private static int bicubic(int[] source, int width, int height, long x, long y) {
    float across = (float) (x & 0xffffffffL) * 0x1p-32f;
    float down = (float) (y & 0xffffffffL) * 0x1p-32f;
    float red = 0;
    float green = 0;
    float blue = 0;
    for (int j = -1; j <= 2; j++) {
      int line = Math.clamp((y >> FRACTION) + j, 0, height - 1) * width;
      float rowWeight = (float) Filter.cubic(Math.abs(j - down), -1);
      for (int i = -1; i <= 2; i++) {
        int pixel = source[line + Math.clamp((x >> FRACTION) + i, 0, width - 1)];
        float weight = rowWeight * (float) Filter.cubic(Math.abs(i - across), -1);
        red += weight * (float) Canvas.level(pixel, 0);
        green += weight * (float) Canvas.level(pixel, 1);
        blue += weight * (float) Canvas.level(pixel, 2);
      }
    }
    return Canvas.clamp((int) red)
        | (Canvas.clamp((int) green) << 8)
        | (Canvas.clamp((int) blue) << 16);
  }
}
