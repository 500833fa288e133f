package io.batchbus.pipeline.image.geometry;

import io.batchbus.source.BadSampleException;
import io.batchbus.source.SampleRandom;
import java.util.Optional;

/** A change of geometry. Each does what the torchvision transform of the same name does. */
public interface GeometryOp {
  /** Takes an image that it {@link #foldsInto}. */
  Geometry apply(Geometry image, SampleRandom random) throws BadSampleException;

  /** Returns the size that it gives, unless that depends on the image. */
  Optional<Size> sizeAfter(Optional<Size> before);

  /** If it does not, the image's pixels must be made first, and it starts from those. */
  default boolean foldsInto(Geometry image) {
    return true;
  }

  /** One that scales. */
  interface Resizing extends GeometryOp {
    @Override
    default boolean foldsInto(Geometry image) {
      return image.canResize();
    }
  }

  /** One whose size is left to chance. */
  interface ToRandomSize extends GeometryOp {
    @Override
    default Optional<Size> sizeAfter(Optional<Size> before) {
      return Optional.empty();
    }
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
