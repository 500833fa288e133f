package io.batchbus.pipeline.image.color;

import io.batchbus.pipeline.recipe.step.Range;
import io.batchbus.source.SampleRandom;

/**
 * Shears, turns and scales about the centre, and shifts by whole pixels.
 *
 * @param degrees clockwise
 * @param reachX with {@code reachY}, the longest shift as a share of the image
 */
public record RandomAffine(
    Range degrees, double reachX, double reachY, Range scale, Range shearX, Range shearY, Warp warp)
    implements PixelOp {

  /** Takes degrees against the clock, as torchvision's {@code RandomRotation} does. */
  public static RandomAffine rotation(Range degrees, Warp warp) {
    Range clockwise = new Range(-degrees.high(), -degrees.low());
    return new RandomAffine(clockwise, 0, 0, Range.of(1), Range.of(0), Range.of(0), warp);
  }

  @Override
  public void apply(Canvas image, SampleRandom random) {
    Affine linear =
        Affine.shearX(slope(shearX, random))
            .then(Affine.shearY(slope(shearY, random)))
            .then(Affine.turn(degrees.draw(random)))
            .then(Affine.zoom(scale.draw(random)));
    double right = Math.rint(random.between(-reachX, reachX) * image.width);
    double down = Math.rint(random.between(-reachY, reachY) * image.height);
    warp.apply(image, linear.aboutCentreOf(image).then(Affine.shift(right, down)));
  }

  private static double slope(Range shear, SampleRandom random) {
    return StrictMath.tan(Math.toRadians(shear.draw(random)));
  }
}
