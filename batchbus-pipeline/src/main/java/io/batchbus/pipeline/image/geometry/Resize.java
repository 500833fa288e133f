package io.batchbus.pipeline.image.geometry;

import io.batchbus.source.SampleRandom;
import java.util.Optional;

/** Scales the shorter side to a length, and keeps the proportions. */
public record Resize(int shorterSide, Filter filter) implements GeometryOp.Resizing {

  @Override
  public Geometry apply(Geometry image, SampleRandom random) {
    long shorter = Math.min(image.width(), image.height());
    return image.resize(
        shorterSide * image.width() / shorter, shorterSide * image.height() / shorter, filter);
  }

  @Override
  public Optional<Size> sizeAfter(Optional<Size> before) {
    return Optional.empty();
  }
}
