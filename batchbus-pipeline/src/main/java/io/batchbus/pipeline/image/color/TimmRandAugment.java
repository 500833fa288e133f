package io.batchbus.pipeline.image.color;

import io.batchbus.pipeline.image.geometry.Interpolation;
import io.batchbus.source.SampleRandom;
import java.util.ArrayList;
import java.util.List;

/**
 * timm's RandAugment: a few changes, each of which may be left out and has its own magnitude.
 *
 * @param weights none for an even choice. With them, no change is chosen twice
 * @param chance that a chosen change is made
 * @param shiftShare how much of the image a magnitude of 10 shifts it by
 */
public record TimmRandAugment(
    List<TimmOp> ops,
    List<Double> weights,
    int changes,
    double chance,
    Magnitude magnitude,
    double shiftShare,
    Interpolation interpolation,
    int fill)
    implements PixelOp {

  /**
   * A normal number, cut to the range from 0 to {@code most}.
   *
   * @param deviation infinite for a uniform number from 0 to {@code mean} instead
   */
  public record Magnitude(double mean, double deviation, double most) {
    double draw(SampleRandom random) {
      double drawn =
          Double.isInfinite(deviation)
              ? random.between(0, mean)
              : mean + deviation * random.normal();
      return Math.clamp(drawn, 0, most);
    }
  }

  @Override
  public void apply(Canvas image, SampleRandom random) {
    List<Double> weightsLeft = new ArrayList<>(weights);
    for (int i = 0; i < changes; i++) {
      int chosen =
          weights.isEmpty() ? (int) random.upTo(ops.size() - 1) : take(weightsLeft, random);
      if (random.between(0, 1) < chance) {
        change(image, ops.get(chosen), magnitude.draw(random) / 10, random);
      }
    }
  }

  /** Draws a place by its weight, which becomes 0. */
  private static int take(List<Double> weights, SampleRandom random) {
    double left = random.between(0, weights.stream().mapToDouble(weight -> weight).sum());
    int chosen = 0;
    for (int place = 0; place < weights.size() && left >= 0; place++) {
      if (weights.get(place) > 0) {
        chosen = place;
        left -= weights.get(place);
      }
    }
    weights.set(chosen, 0.0);
    return chosen;
  }

  private void change(Canvas image, TimmOp op, double strength, SampleRandom random) {
    double signed = random.upTo(1) == 0 ? strength : -strength;
    double fromLow = strength * 1.8 + 0.1;
    double fromOne = Math.max(0.1, 1 + signed * 0.9);
    int bits = (int) (strength * 4);
    int threshold = Math.min(256, (int) (strength * 256));
    Warp warp = new Warp(interpolation.draw(random), fill);
    switch (op) {
      case AUTO_CONTRAST -> ToneOps.autocontrast(image);
      case EQUALIZE -> ToneOps.equalize(image);
      case INVERT -> ToneOps.solarize(image, 0);
      case POSTERIZE -> ToneOps.posterize(image, Math.min(8, bits));
      case POSTERIZE_INCREASING -> ToneOps.posterize(image, Math.max(0, 4 - bits));
      case SOLARIZE -> ToneOps.solarize(image, threshold);
      case SOLARIZE_INCREASING -> ToneOps.solarize(image, 256 - threshold);
      case SOLARIZE_ADD -> ToneOps.raiseLowerHalf(image, Math.min(128, (int) (strength * 110)));
      case COLOR -> ColorOps.saturation(image, fromLow);
      case COLOR_INCREASING -> ColorOps.saturation(image, fromOne);
      case CONTRAST -> ToneOps.contrast(image, fromLow);
      case CONTRAST_INCREASING -> ToneOps.contrast(image, fromOne);
      case BRIGHTNESS -> ToneOps.brightness(image, fromLow);
      case BRIGHTNESS_INCREASING -> ToneOps.brightness(image, fromOne);
      case SHARPNESS -> new Sharpness(fromLow).apply(image, random);
      case SHARPNESS_INCREASING -> new Sharpness(fromOne).apply(image, random);
      case ROTATE -> warp.apply(image, Affine.turn(signed * 30).aboutCentreOf(image));
      case SHEAR_X -> warp.apply(image, Affine.shearX(signed * 0.3));
      case SHEAR_Y -> warp.apply(image, Affine.shearY(signed * 0.3));
      case TRANSLATE_X_REL -> warp.apply(image, Affine.shift(signed * shiftShare * image.width, 0));
      case TRANSLATE_Y_REL ->
          warp.apply(image, Affine.shift(0, signed * shiftShare * image.height));
    }
  }
}
