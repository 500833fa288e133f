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

  /** A weight has this many bits of fraction. */
  private static final int FINE = 12;

  private static final int ONE = 1 << FINE;

  /** The bits of a channel in a long. They hold a weighted level, and a bicubic sum's overshoot. */
  private static final int LANE = 21;

  /** This many levels keep a bicubic sum above 0, so that it borrows from no other channel. */
  private static final int RAISED = 64;

  private static final long ALL_RAISED = spread(RAISED * 0x010101) * ONE;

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
    long across = weight(x);
    long down = weight(y);
    long both = (across * down) >> FINE;
    long sums =
        spread(source[top + left]) * (ONE - across - down + both)
            + spread(source[top + right]) * (across - both)
            + spread(source[bottom + left]) * (down - both)
            + spread(source[bottom + right]) * both;
    return (lane(sums, 0) >> FINE) | (lane(sums, 1) >> FINE << 8) | (lane(sums, 2) >> FINE << 16);
  }

  /** A shift or a shear lands on whole rows or columns, where four pixels do instead of 16. */
  private static int bicubic(int[] source, int width, int height, long x, long y) {
    int column = (int) (x >> FRACTION);
    int line = (int) (y >> FRACTION);
    int across = weight(x);
    int down = weight(y);
    if (down == 0) {
      return pixel(cubic(source, line * width, 1, width, column, across));
    }
    if (across == 0) {
      return pixel(cubic(source, column, width, height, line, down));
    }
    int last = height - 1;
    long first = cubic(source, Math.max(line - 1, 0) * width, 1, width, column, across);
    long second = cubic(source, Math.max(line, 0) * width, 1, width, column, across);
    long third = cubic(source, Math.min(line + 1, last) * width, 1, width, column, across);
    long fourth = cubic(source, Math.min(line + 2, last) * width, 1, width, column, across);
    int pixel = 0;
    for (int channel = 0; channel < 3; channel++) {
      long sum =
          blend(
              lane(first, channel),
              lane(second, channel),
              lane(third, channel),
              lane(fourth, channel),
              down);
      pixel |= Canvas.clamp((int) (sum >> (2 * FINE)) - RAISED) << (8 * channel);
    }
    return pixel;
  }

  /** Interpolates just after a pixel of a row or a column, and returns raised sums. */
  private static long cubic(int[] source, int start, int stride, int length, int at, int weight) {
    return ALL_RAISED
        + blend(
            spread(source[start + Math.max(at - 1, 0) * stride]),
            spread(source[start + Math.max(at, 0) * stride]),
            spread(source[start + Math.min(at + 1, length - 1) * stride]),
            spread(source[start + Math.min(at + 2, length - 1) * stride]),
            weight);
  }

  /** Keys's kernel with a = -1: the straight line between the middle two, bent by the outer two. */
  private static long blend(long before, long from, long to, long after, long weight) {
    long bend = weight * (ONE - weight);
    long early = (bend * (ONE - weight) + ONE * ONE / 2) >> (2 * FINE);
    long late = (bend * weight + ONE * ONE / 2) >> (2 * FINE);
    return from * ONE + (to - from) * weight + (from - before) * early + (to - after) * late;
  }

  private static int pixel(long raised) {
    return Canvas.clamp((lane(raised, 0) >> FINE) - RAISED)
        | (Canvas.clamp((lane(raised, 1) >> FINE) - RAISED) << 8)
        | (Canvas.clamp((lane(raised, 2) >> FINE) - RAISED) << 16);
  }

  private static int weight(long place) {
    return (int) (place >> (FRACTION - FINE)) & (ONE - 1);
  }

  /** Gives each channel a lane, so that one multiplication weighs all three. */
  private static long spread(int pixel) {
    return (pixel & 0xffL)
        | ((pixel & 0xff00L) << (LANE - 8))
        | ((pixel & 0xff0000L) << (2 * LANE - 16));
  }

  private static int lane(long sums, int channel) {
    return (int) (sums >> (LANE * channel)) & ((1 << LANE) - 1);
  }
}
