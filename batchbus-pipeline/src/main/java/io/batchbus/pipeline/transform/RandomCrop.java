package io.batchbus.pipeline.transform;

import io.batchbus.source.SampleRandom;

/** Pads every side with black, and keeps a square from anywhere in that. */
record RandomCrop(int size, int padding) implements Step {

  @Override
  public Geometry apply(Geometry image, SampleRandom random) {
    int top = random.upTo(Math.toIntExact(image.height() + 2L * padding - size));
    int left = random.upTo(Math.toIntExact(image.width() + 2L * padding - size));
    return image.crop(left - padding, top - padding, size, size);
  }
}
