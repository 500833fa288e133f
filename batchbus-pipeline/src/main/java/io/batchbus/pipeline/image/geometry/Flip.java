package io.batchbus.pipeline.image.geometry;

import io.batchbus.source.SampleRandom;
import java.util.Optional;

/** Mirrors the image. */
public record Flip(boolean isVertical) implements GeometryOp {
  @Override
  public Geometry apply(Geometry image, SampleRandom random) {
    return isVertical
        ? new Geometry(image.x(), image.y().flip(), image.filter(), image.border())
        : new Geometry(image.x().flip(), image.y(), image.filter(), image.border());
  }

  @Override
  public Optional<Size> sizeAfter(Optional<Size> before) {
    return before;
  }
}
