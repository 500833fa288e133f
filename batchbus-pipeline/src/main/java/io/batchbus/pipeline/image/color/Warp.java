package io.batchbus.pipeline.image.color;

import static io.batchbus.pipeline.image.color.WarpTaps.FRACTION;

import io.batchbus.pipeline.image.geometry.Filter;

/**
 * Moves an image's pixels.
 *
 * @param fill the pixel for what comes from outside it
 */
public record Warp(Filter filter, int fill) {
  /** Where the pixels of an output row come from. */
  private record Line(long x, long y, long stepX, long stepY) {
    Line from(int pixel) {
      return new Line(x + pixel * stepX, y + pixel * stepY, stepX, stepY);
    }

    boolean isOutside(int pixel, Canvas image) {
      long column = (x + pixel * stepX) >> FRACTION;
      long row = (y + pixel * stepY) >> FRACTION;
      return column < 0 || column >= image.width || row < 0 || row >= image.height;
    }
  }

  void apply(Canvas image, Affine map) {
    image.onWarp.accept(map);
    int[] source = image.takePixels();
    WarpBlender blender =
        filter == Filter.NEAREST
            ? null
            : new WarpBlender(filter, source, image.width, image.height);
    for (int y = 0; y < image.height; y++) {
      Line line =
          new Line(
              fixed(map.xx() * 0.5 + map.xy() * (y + 0.5) + map.x0()),
              fixed(map.yx() * 0.5 + map.yy() * (y + 0.5) + map.y0()),
              fixed(map.xx()),
              fixed(map.yx()));
      int row = y * image.width;
      int from = fillOutside(image, line, row, 0, image.width, 1);
      int count = fillOutside(image, line, row, image.width - 1, from - 1, -1) + 1 - from;
      Line inside = line.from(from);
      if (blender == null) {
        copyNearest(source, image, inside, row + from, count);
      } else {
        blender.across.compute(inside.x, inside.stepX, count);
        blender.down.compute(inside.y, inside.stepY, count);
        blender.blend(image.pixels, row + from, count);
      }
    }
  }

  private static long fixed(double place) {
    return Math.round(place * (1L << FRACTION));
  }

  /** Fills a row from one end, and returns the first pixel that comes from inside, or the end. */
  private int fillOutside(Canvas image, Line line, int row, int start, int end, int step) {
    int x = start;
    for (; x != end && line.isOutside(x, image); x += step) {
      image.pixels[row + x] = fill;
    }
    return x;
  }

  private static void copyNearest(int[] source, Canvas image, Line line, int start, int count) {
    int width = image.width;
    int[] target = image.pixels;
    long x = line.x;
    long y = line.y;
    if (line.stepX == 1L << FRACTION && line.stepY == 0 && count > 0) {
      int from = (int) (y >> FRACTION) * width + (int) (x >> FRACTION);
      System.arraycopy(source, from, target, start, count);
      return;
    }
    for (int at = start; at < start + count; at++, x += line.stepX, y += line.stepY) {
      target[at] = source[(int) (y >> FRACTION) * width + (int) (x >> FRACTION)];
    }
  }
}
