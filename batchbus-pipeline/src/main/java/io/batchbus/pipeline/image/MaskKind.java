package io.batchbus.pipeline.image;

import io.batchbus.pipeline.image.decode.Mask;
import java.util.stream.IntStream;

/** What a stored mask's values look like. */
enum MaskKind {
  /** Only 0 and perhaps 1, which mean the same in any source. */
  PLAIN,
  /** Black and white, perhaps with soft edges or the noise of a JPEG. */
  BLACK_AND_WHITE,
  CLASSES;

  /** Of the pixels of classes, at least one in this many is within an area of its class. */
  private static final int SOLID_SHARE = 5;

  static int whiteOf(Mask mask) {
    return IntStream.of(mask.values()).anyMatch(value -> value == 0xffff) ? 0xffff : 0xff;
  }

  static MaskKind of(Mask mask) {
    int most = IntStream.of(mask.values()).max().orElseThrow();
    int white = whiteOf(mask);
    if (most <= (mask.isLossy() ? 0 : 1)) {
      return PLAIN;
    }
    if (mask.isLossy()) {
      return most > white / 2 ? BLACK_AND_WHITE : CLASSES;
    }
    return most == white && !hasGreyAreas(mask, white) ? BLACK_AND_WHITE : CLASSES;
  }

  private static boolean hasGreyAreas(Mask mask, int white) {
    int[] values = mask.values();
    int width = mask.width();
    long grey = 0;
    long solid = 0;
    for (int at = 0; at < values.length; at++) {
      int value = values[at];
      if (value != 0 && value != white) {
        grey++;
        boolean isInside = at > width && at < values.length - width;
        solid +=
            isInside
                    && values[at - 1] == value
                    && values[at + 1] == value
                    && values[at - width] == value
                    && values[at + width] == value
                ? 1
                : 0;
      }
    }
    return grey > 0 && solid * SOLID_SHARE >= grey;
  }
}
