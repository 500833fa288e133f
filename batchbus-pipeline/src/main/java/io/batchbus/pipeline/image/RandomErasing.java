package io.batchbus.pipeline.image;

import io.batchbus.pipeline.image.decode.Region;
import io.batchbus.pipeline.recipe.step.Range;
import io.batchbus.source.SampleRandom;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;

/**
 * Covers rectangles of the finished image.
 *
 * @param area the share of the image, which is divided among the rectangles
 * @param count how many there are, with both ends included
 * @param value one for all channels, one for each, or none for normal noise
 * @param isNoiseFlat whether the noise is drawn once for a rectangle, and not for each pixel
 */
record RandomErasing(Range area, Range ratio, Range count, List<Double> value, boolean isNoiseFlat)
    implements ImageStep {
  private static final int ATTEMPTS = 10;

  /**
   * A rectangle to cover.
   *
   * @param value as that of the step
   * @param isNormalized whether the value is one after Normalize
   */
  record Box(Region region, List<Double> value, boolean isNormalized) {}

  List<Box> draw(int width, int height, boolean isNormalized, SampleRandom random) {
    long spare = (long) (count.high() - count.low());
    long wanted = (long) count.low() + (spare == 0 ? 0 : random.upTo(spare));
    List<Box> boxes = new ArrayList<>();
    for (int i = 0; i < wanted; i++) {
      Optional<Region> region = place(width, height, wanted, random);
      if (region.isPresent()) {
        List<Double> colour =
            isNoiseFlat ? List.of(random.normal(), random.normal(), random.normal()) : value;
        boxes.add(new Box(region.get(), colour, isNormalized));
      }
    }
    return boxes;
  }

  private Optional<Region> place(int width, int height, long parts, SampleRandom random) {
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
      double pixels = (double) width * height * area.draw(random) / (double) parts;
      double tallness =
          StrictMath.exp(random.between(StrictMath.log(ratio.low()), StrictMath.log(ratio.high())));
      int boxHeight = (int) Math.rint(Math.sqrt(pixels * tallness));
      int boxWidth = (int) Math.rint(Math.sqrt(pixels / tallness));
      if (boxWidth < width && boxHeight < height) {
        int top = (int) random.upTo(height - boxHeight);
        return Optional.of(
            new Region((int) random.upTo(width - boxWidth), top, boxWidth, boxHeight));
      }
    }
    return Optional.empty();
  }
}
