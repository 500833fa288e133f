package io.batchbus.pipeline.transform;

import io.batchbus.source.SampleRandom;

/** Mirrors some of the images. */
record RandomHorizontalFlip(double probability) implements Step {

  @Override
  public Geometry apply(Geometry image, SampleRandom random) {
    return random.between(0, 1) < probability ? new Geometry(image.x().flip(), image.y()) : image;
  }
}
