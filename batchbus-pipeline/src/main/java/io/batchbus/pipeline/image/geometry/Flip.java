package io.batchbus.pipeline.image.geometry;

import io.batchbus.source.SampleRandom;
import java.util.Optional;

/** Mirrors the image. */
public record Flip(boolean isVertical) implements GeometryOp {
  @Override
  public Geometry apply(Geometry image, SampleRandom random) {
    return isVertical
        ? new Geometry(image.x(), image.y().flip(), image.filter())
        : new Geometry(image.x().flip(), image.y(), image.filter());
  }

  @Override
  public Optional<Size> sizeAfter(Optional<Size> before) {
    return before;
  }
}
