package io.batchbus.pipeline.image.geometry;

import io.batchbus.source.SampleRandom;

/** Scales to a width and a height, as torchvision's {@code Resize} does when given both. */
public record ResizeExact(Size size, Filter filter)
    implements GeometryOp.ToSize, GeometryOp.Resizing {

  @Override
  public Geometry apply(Geometry image, SampleRandom random) {
    return image.resize(size.width(), size.height(), filter);
  }
}
