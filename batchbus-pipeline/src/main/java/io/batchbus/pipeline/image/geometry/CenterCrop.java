package io.batchbus.pipeline.image.geometry;

import io.batchbus.source.SampleRandom;

/** Keeps a rectangle from the middle, and pads an image that is smaller with black. */
public record CenterCrop(Size size) implements GeometryOp.ToSize {

  @Override
  public Geometry apply(Geometry image, SampleRandom random) {
    return image.crop(
        margin(image.width() - size.width()),
        margin(image.height() - size.height()),
        size.width(),
        size.height());
  }

  private static long margin(long excess) {
    // Halves round to even, as in Python.
    return excess < 0 ? excess / 2 : (long) Math.rint((double) excess / 2);
  }
}
