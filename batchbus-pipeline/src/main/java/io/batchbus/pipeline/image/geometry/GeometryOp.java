package io.batchbus.pipeline.image.geometry;

import io.batchbus.source.BadSampleException;
import io.batchbus.source.SampleRandom;
import java.util.Optional;

/** A change of geometry. Each does what the torchvision transform of the same name does. */
public interface GeometryOp {
  /** If it {@link #resizes}, the image is one that {@link Geometry#canResize}. */
  Geometry apply(Geometry image, SampleRandom random) throws BadSampleException;

  /** Returns the size that it gives, unless that depends on the image. */
  Optional<Size> sizeAfter(Optional<Size> before);

  default boolean resizes() {
    return false;
  }

  /** One that always gives the same size. */
  interface ToSize extends GeometryOp {
    Size size();

    @Override
    default Optional<Size> sizeAfter(Optional<Size> before) {
      return Optional.of(size());
    }
  }
}
