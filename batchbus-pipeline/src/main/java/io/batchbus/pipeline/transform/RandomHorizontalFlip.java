package io.batchbus.pipeline.transform;

import io.batchbus.source.SampleRandom;

/** Mirrors half of the images. */
record RandomHorizontalFlip() implements Step {

  @Override
  public Geometry apply(Geometry image, SampleRandom random) {
    return random.upTo(1) == 0 ? image : new Geometry(image.x().flip(), image.y());
  }
}
