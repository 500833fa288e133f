package io.batchbus.pipeline.image.geometry;

import io.batchbus.source.SampleRandom;

/** Keeps a rectangle from the middle, and pads an image that is smaller. */
public record CenterCrop(Size size, Border border) implements GeometryOp.ToSize {

  @Override
  public Geometry apply(Geometry image, SampleRandom random) {
    Geometry padded = image.pad(margins(image), border);
    return padded.crop(
        half(padded.width() - size.width()),
        half(padded.height() - size.height()),
        size.width(),
        size.height());
  }

  @Override
  public boolean foldsInto(Geometry image) {
    return image.canPad(border) || margins(image).equals(Margins.NONE);
  }

  private Margins margins(Geometry image) {
    long x = Math.max(0, size.width() - image.width());
    long y = Math.max(0, size.height() - image.height());
    return new Margins(x / 2, y / 2, x - x / 2, y - y / 2);
  }

  private static long half(long excess) {
    // Halves round to even, as in Python.
    return (long) Math.rint((double) excess / 2);
  }
}
