package io.batchbus.pipeline.image.geometry;

import io.batchbus.source.BadSampleException;
import io.batchbus.source.SampleRandom;

/** Scales the image to fit a size, and pads it evenly to that. */
public record Letterbox(Size size, Filter filter, Border border)
    implements GeometryOp.ToSize, GeometryOp.Resizing {
  @Override
  public Geometry apply(Geometry image, SampleRandom random) throws BadSampleException {
    Geometry fitted = new ResizeKeepRatio(size, 1, filter).apply(image, random);
    return new CenterCrop(size, border).apply(fitted, random);
  }
}
