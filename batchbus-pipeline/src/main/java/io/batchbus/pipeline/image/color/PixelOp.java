package io.batchbus.pipeline.image.color;

import io.batchbus.source.SampleRandom;

/** A change of pixels that keeps the size. Each does what torchvision does to a PIL image. */
public interface PixelOp {
  void apply(Canvas image, SampleRandom random);
}
