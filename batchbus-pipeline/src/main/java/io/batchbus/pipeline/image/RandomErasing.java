package io.batchbus.pipeline.image;

import io.batchbus.pipeline.image.decode.Region;
import io.batchbus.pipeline.recipe.step.Range;
import io.batchbus.source.SampleRandom;
import java.util.List;
import java.util.Optional;

/**
 * Covers a rectangle of the finished image.
 *
 * @param value one for all channels, one for each, or none for normal noise
 */
record RandomErasing(Range area, Range ratio, List<Double> value) implements ImageStep {
  private static final int ATTEMPTS = 10;

  Optional<Region> draw(int width, int height, SampleRandom random) {
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
      double pixels = (double) width * height * area.draw(random);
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

  double valueOf(int channel, SampleRandom random) {
    return value.isEmpty() ? random.normal() : value.get(Math.min(channel, value.size() - 1));
  }
}
