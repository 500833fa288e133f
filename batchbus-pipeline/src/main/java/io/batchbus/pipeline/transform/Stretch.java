package io.batchbus.pipeline.transform;

import io.batchbus.source.BadSampleException;
import io.batchbus.source.SampleRandom;

/** Scales to a width and a height, as torchvision's {@code Resize} does when given both. */
record Stretch(Size size) implements Step {

  @Override
  public Geometry apply(Geometry image, SampleRandom random) throws BadSampleException {
    return image.resize(size.width(), size.height());
  }
}
