package io.batchbus.pipeline.image.color;

import io.batchbus.source.SampleRandom;
import java.util.List;
import java.util.OptionalInt;

/**
 * RandAugment and TrivialAugmentWide: a few of fourteen changes, chosen evenly.
 *
 * @param magnitude one of the bins; if there is none, it is drawn
 */
public record AugmentPolicy(int changes, OptionalInt magnitude, int bins, Limits limits, Warp warp)
    implements PixelOp {
  /** What the last bin does. A shift is some pixels and a share of the image. */
  public record Limits(
      double shear,
      double shiftPixels,
      double shiftShare,
      double degrees,
      double colour,
      int bits) {
    public static final Limits RAND_AUGMENT = new Limits(0.3, 0, 150.0 / 331, 30, 0.9, 4);
    public static final Limits WIDE = new Limits(0.99, 32, 0, 135, 0.99, 6);
  }

  private enum Op {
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
    EQUALIZE
  }

  private static final List<Op> ALL = List.of(Op.values());

  @Override
  public void apply(Canvas image, SampleRandom random) {
    for (int i = 0; i < changes; i++) {
      Op change = ALL.get((int) random.upTo(ALL.size() - 1));
      double bin = magnitude.isPresent() ? magnitude.getAsInt() : (int) random.upTo(bins - 1);
      double strength = bin / (bins - 1);
      double signed = random.upTo(1) == 0 ? strength : -strength;
      double factor = 1 + signed * limits.colour;
      switch (change) {
        case IDENTITY -> {}
        case SHEAR_X -> warp.apply(image, Affine.shearX(signed * limits.shear));
        case SHEAR_Y -> warp.apply(image, Affine.shearY(signed * limits.shear));
        case SHIFT_X -> warp.apply(image, Affine.shift(shift(signed, image.width), 0));
        case SHIFT_Y -> warp.apply(image, Affine.shift(0, shift(signed, image.height)));
        case TURN -> warp.apply(image, Affine.turn(signed * limits.degrees).aboutCentreOf(image));
        case BRIGHTNESS -> ToneOps.brightness(image, factor);
        case SATURATION -> ColorOps.saturation(image, factor);
        case CONTRAST -> ToneOps.contrast(image, factor);
        case SHARPNESS -> new Sharpness(factor).apply(image, random);
        case POSTERIZE -> ToneOps.posterize(image, 8 - (int) Math.rint(strength * limits.bits));
        case SOLARIZE -> ToneOps.solarize(image, (float) (255 * (1 - strength)));
        case AUTOCONTRAST -> ToneOps.autocontrast(image);
        case EQUALIZE -> ToneOps.equalize(image);
      }
    }
  }

  private int shift(double signed, int length) {
    return (int) (float) (signed * (limits.shiftPixels + limits.shiftShare * length));
  }
}
