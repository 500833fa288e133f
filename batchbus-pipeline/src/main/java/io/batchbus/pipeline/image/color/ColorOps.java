package io.batchbus.pipeline.image.color;

/** Changes that mix a pixel's channels. */
public final class ColorOps {
  /** The fraction bits of a hue. */
  private static final int FINE = 12;

  private ColorOps() {}

  /** Returns the luma of ITU-R BT.601. */
  static int greyOf(int pixel) {
    return ((pixel & 0xff) * 19595
            + ((pixel >> 8) & 0xff) * 38470
            + ((pixel >> 16) & 0xff) * 7471
            + 0x8000)
        >> 16;
  }

  /** Interpolates from the base to the level, or extrapolates beyond it. */
  static int blend(int base, int level, float factor) {
    return Canvas.clamp((int) ((float) base + factor * (float) (level - base)));
  }

  public static void grey(Canvas image) {
    int[] pixels = image.pixels;
    for (int i = 0, area = image.area(); i < area; i++) {
      pixels[i] = greyOf(pixels[i]) * 0x010101;
    }
  }

  static void saturation(Canvas image, double factor) {
    int[] source = image.takePixels();
    int[] base = image.pixels;
    for (int i = 0, area = image.area(); i < area; i++) {
      base[i] = greyOf(source[i]) * 0x010101;
    }
    blendTowards(image, source, factor);
  }

  /** Blends the image towards other pixels. Each channel has its own loop, which vectorises. */
  static void blendTowards(Canvas image, int[] other, double factor) {
    int[] pixels = image.pixels;
    float share = (float) factor;
    for (int shift = 0; shift < 24; shift += 8) {
      int rest = ~(0xff << shift);
      for (int i = 0, area = image.area(); i < area; i++) {
        int level = blend((pixels[i] >> shift) & 0xff, (other[i] >> shift) & 0xff, share);
        pixels[i] = (pixels[i] & rest) | (level << shift);
      }
    }
  }

  /** Turns the hue by a fraction of the circle. In units of the chroma, that needs no division. */
  static void hue(Canvas image, double turn) {
    int shift = (int) Math.round(6 * (turn - Math.floor(turn)) * (1 << FINE));
    int[] pixels = image.pixels;
    for (int i = 0, area = image.area(); i < area; i++) {
      int red = pixels[i] & 0xff;
      int green = (pixels[i] >> 8) & 0xff;
      int blue = (pixels[i] >> 16) & 0xff;
      int most = Math.max(red, Math.max(green, blue));
      int chroma = most - Math.min(red, Math.min(green, blue));
      int hue = most == green ? 2 * chroma + blue - red : 4 * chroma + red - green;
      hue = most == red ? green - blue : hue;
      hue = (hue << FINE) + shift * chroma;
      int sixth = chroma << FINE;
      pixels[i] =
          (most - dip(hue + 5 * sixth, sixth))
              | ((most - dip(hue + 3 * sixth, sixth)) << 8)
              | ((most - dip(hue + sixth, sixth)) << 16);
    }
  }

  /** Returns how far a channel lies below the largest, at an angle of up to three circles. */
  private static int dip(int angle, int sixth) {
    int circle = 6 * sixth;
    int within = angle - (((circle - 1 - angle) >> 31) & circle);
    within -= ((circle - 1 - within) >> 31) & circle;
    int depth = Math.max(0, Math.min(Math.min(within, 4 * sixth - within), sixth));
    return (depth + (1 << (FINE - 1))) >> FINE;
  }
}
