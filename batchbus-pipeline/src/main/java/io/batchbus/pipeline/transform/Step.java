package io.batchbus.pipeline.transform;

import io.batchbus.source.BadSampleException;
import io.batchbus.source.SampleRandom;

/** A change of geometry. Each does what the torchvision transform of the same name does. */
sealed interface Step
    permits CenterCrop, RandomCrop, RandomHorizontalFlip, RandomResizedCrop, Resize, Stretch {
  Geometry apply(Geometry image, SampleRandom random) throws BadSampleException;
}
