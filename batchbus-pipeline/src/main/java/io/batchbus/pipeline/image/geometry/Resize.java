package io.batchbus.pipeline.image.geometry;

import io.batchbus.source.SampleRandom;
import java.util.Optional;

/**
 * Scales the shorter side to a length, or less if the longer would pass its limit. It keeps the
 * proportions.
 */
public record Resize(int shorterSide, int maxSide, Filter filter) implements GeometryOp.Resizing {

  @Override
  public Geometry apply(Geometry image, SampleRandom random) {
    long shorter = Math.min(image.width(), image.height());
    long width = shorterSide * image.width() / shorter;
    long height = shorterSide * image.height() / shorter;
    long longer = Math.max(width, height);
    return longer <= maxSide
        ? image.resize(width, height, filter)
        : image.resize(
            Math.max(1, maxSide * width / longer), Math.max(1, maxSide * height / longer), filter);
  }

  @Override
  public Optional<Size> sizeAfter(Optional<Size> before) {
    return Optional.empty();
  }
}
