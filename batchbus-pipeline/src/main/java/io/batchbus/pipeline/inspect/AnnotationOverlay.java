package io.batchbus.pipeline.inspect;

import java.awt.Color;
import java.awt.image.BufferedImage;

/** Draws a row's mask and boxes onto its picture, with a colour for each class. */
final class AnnotationOverlay {
  /** A line is about one pixel of the sheet. */
  private static final int PIXELS_FOR_EACH_OF_A_LINE = 110;

  private AnnotationOverlay() {}

  /** Leaves the class 0 as it is. */
  static void tint(BufferedImage picture, long[] mask) {
    for (int at = 0; at < mask.length; at++) {
      if (mask[at] != 0) {
        int x = at % picture.getWidth();
        int y = at / picture.getWidth();
        picture.setRGB(
            x,
            y,
            ((picture.getRGB(x, y) >> 1) & 0x7f7f7f) + ((colourOf(mask[at]) >> 1) & 0x7f7f7f));
      }
    }
  }

  static void outline(BufferedImage picture, float[] corners, long[] labels) {
    int line =
        Math.ceilDiv(Math.max(picture.getWidth(), picture.getHeight()), PIXELS_FOR_EACH_OF_A_LINE);
    for (int box = 0; box < labels.length; box++) {
      int left = (int) corners[4 * box];
      int top = (int) corners[4 * box + 1];
      int right = (int) Math.ceil(corners[4 * box + 2]);
      int bottom = (int) Math.ceil(corners[4 * box + 3]);
      for (int y = top; y < bottom; y++) {
        for (int x = left; x < right; x++) {
          if (Math.min(Math.min(x - left, right - 1 - x), Math.min(y - top, bottom - 1 - y))
              < line) {
            picture.setRGB(x, y, colourOf(labels[box]));
          }
        }
      }
    }
  }

  /** The golden ratio keeps the hues of neighbouring classes apart. */
  private static int colourOf(long label) {
    return Color.HSBtoRGB((float) label * 0.618034f, 1, 1);
  }
}
