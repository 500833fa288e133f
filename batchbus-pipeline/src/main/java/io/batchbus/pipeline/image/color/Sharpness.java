package io.batchbus.pipeline.image.color;

import io.batchbus.source.SampleRandom;

/** Blends a smoothed image (factor 0) with the image itself (1). Larger factors sharpen. */
public record Sharpness(double factor) implements PixelOp {
  private static final int RED_AND_BLUE = 0xff00ff;

  @Override
  public void apply(Canvas image, SampleRandom random) {
    int width = image.width;
    int[] source = image.takePixels();
    System.arraycopy(source, 0, image.pixels, 0, image.area()); // The border stays.
    int[] outer = new int[width];
    int[] green = new int[width];
    for (int y = 1; y < image.height - 1; y++) {
      for (int x = 0, at = y * width; x < width; x++, at++) {
        int above = source[at - width];
        int below = source[at + width];
        outer[x] = (above & RED_AND_BLUE) + (source[at] & RED_AND_BLUE) + (below & RED_AND_BLUE);
        green[x] = (above & 0xff00) + (source[at] & 0xff00) + (below & 0xff00);
      }
      smooth(image, y, outer, green);
    }
    ColorOps.blendTowards(image, source, factor);
  }

  /** Takes the sums of three rows. The centre weighs 5, and each of its eight neighbours 1. */
  private static void smooth(Canvas image, int y, int[] outer, int[] green) {
    int[] pixels = image.pixels;
    for (int x = 1, at = y * image.width + 1; x < image.width - 1; x++, at++) {
      int both = outer[x - 1] + outer[x] + outer[x + 1] + 4 * (pixels[at] & RED_AND_BLUE);
      int middle = green[x - 1] + green[x] + green[x + 1] + 4 * (pixels[at] & 0xff00);
      pixels[at] = mean(both & 0xffff) | (mean(middle >> 8) << 8) | (mean(both >> 16) << 16);
    }
  }

  /** Divides by 13, and rounds. */
  private static int mean(int sum) {
    return ((sum + 6) * 5042) >> 16;
  }
}
