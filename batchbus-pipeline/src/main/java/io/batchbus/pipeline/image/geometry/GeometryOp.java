package io.batchbus.pipeline.image.geometry;

import io.batchbus.source.BadSampleException;
import io.batchbus.source.SampleRandom;
import java.util.Optional;

/** A change of geometry. Each does what the torchvision transform of the same name does. */
public sealed interface GeometryOp
    permits CenterCrop, Flip, RandomCrop, RandomResizedCrop, Resize, ResizeExact {
  /** One that {@link #resizes} needs an image that {@link Geometry#canResize}. */
  Geometry apply(Geometry image, SampleRandom random) throws BadSampleException;

  default boolean resizes() {
    return this instanceof RandomResizedCrop
        || this instanceof Resize
        || this instanceof ResizeExact;
  }

  /** Returns the size that it gives, unless that depends on the image. */
  default Optional<Size> sizeAfter(Optional<Size> before) {
    return switch (this) {
      case CenterCrop crop -> Optional.of(crop.size());
      case RandomCrop crop -> Optional.of(crop.size());
      case RandomResizedCrop crop -> Optional.of(crop.size());
      case ResizeExact stretch -> Optional.of(stretch.size());
      case Resize _ -> Optional.empty();
      case Flip _ -> before;
    };
  }
}
