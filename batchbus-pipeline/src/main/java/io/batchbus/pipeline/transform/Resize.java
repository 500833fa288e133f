package io.batchbus.pipeline.transform;

import io.batchbus.source.BadSampleException;
import io.batchbus.source.SampleRandom;

/** Scales the shorter side to a length, and keeps the proportions. */
record Resize(int shorterSide) implements Step {

  @Override
  public Geometry apply(Geometry image, SampleRandom random) throws BadSampleException {
    long shorter = Math.min(image.width(), image.height());
    return image.resize(
        shorterSide * image.width() / shorter, shorterSide * image.height() / shorter);
  }
}
