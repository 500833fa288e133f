package io.batchbus.pipeline.image.color;

import io.batchbus.source.SampleRandom;

/** The changes of torchvision's RandAugment, TrivialAugmentWide and AutoAugment. */
public enum AugmentOp {
  IDENTITY,
  SHEAR_X,
  SHEAR_Y,
  SHIFT_X,
  SHIFT_Y,
  TURN,
  BRIGHTNESS,
  SATURATION,
  CONTRAST,
  SHARPNESS,
  POSTERIZE,
  SOLARIZE,
  AUTOCONTRAST,
  EQUALIZE,
  INVERT;

  /** What the last bin does. A shift is some pixels and a share of the image. */
  public record Limits(
      double shear,
      double shiftPixels,
      double shiftShare,
      double degrees,
      double colour,
      int bits) {
    public static final Limits USUAL = new Limits(0.3, 0, 150.0 / 331, 30, 0.9, 4);
    public static final Limits WIDE = new Limits(0.99, 32, 0, 135, 0.99, 6);

    /** Rounds as torch.linspace does, since a factor's last bit can decide a pixel's level. */
    private double colourAt(int bin, int bins) {
      float step = (float) colour / (bins - 1);
      return bin < bins / 2
          ? step * bin
          : (float) ((float) colour - (double) step * (bins - 1 - bin));
    }

    private int shift(double signed, int length) {
      return (int) (float) (signed * (shiftPixels + shiftShare * length));
    }
  }

  /** Takes one of the bins of magnitudes, and draws the direction. */
  void apply(Canvas image, int bin, int bins, Limits limits, Warp warp, SampleRandom random) {
    double strength = (double) bin / (bins - 1);
    int sign = random.upTo(1) == 0 ? 1 : -1;
    double signed = sign * strength;
    double factor = 1 + sign * limits.colourAt(bin, bins);
    switch (this) {
      case IDENTITY -> {}
      case SHEAR_X -> warp.apply(image, Affine.shearX(signed * limits.shear));
      case SHEAR_Y -> warp.apply(image, Affine.shearY(signed * limits.shear));
      case SHIFT_X -> warp.apply(image, Affine.shift(limits.shift(signed, image.width), 0));
      case SHIFT_Y -> warp.apply(image, Affine.shift(0, limits.shift(signed, image.height)));
      case TURN -> warp.apply(image, Affine.turn(signed * limits.degrees).aboutCentreOf(image));
      case BRIGHTNESS -> ToneOps.brightness(image, factor);
      case SATURATION -> ColorOps.saturation(image, factor);
      case CONTRAST -> ToneOps.contrast(image, factor);
      case SHARPNESS -> new Sharpness(factor).apply(image, random);
      case POSTERIZE -> ToneOps.posterize(image, 8 - (int) Math.rint(strength * limits.bits));
      case SOLARIZE -> ToneOps.solarize(image, (float) (255 * (1 - strength)));
      case AUTOCONTRAST -> ToneOps.autocontrast(image);
      case EQUALIZE -> ToneOps.equalize(image);
      case INVERT -> ToneOps.solarize(image, 0);
    }
  }
}
