package io.batchbus.pipeline.transform;

import io.batchbus.source.SampleRandom;

/** Keeps a square from the middle of an image that is at least that large. */
record CenterCrop(int size) implements Step {

  @Override
  public Geometry apply(Geometry image, SampleRandom random) {
    // Halves round to even, as in Python.
    long left = (long) Math.rint((image.width() - size) / 2.0);
    long top = (long) Math.rint((image.height() - size) / 2.0);
    return image.crop(left, top, size, size);
  }
}
