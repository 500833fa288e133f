package io.batchbus.pipeline.image;

import io.batchbus.pipeline.image.color.PixelOp;
import io.batchbus.pipeline.image.geometry.GeometryOp;
import io.batchbus.pipeline.image.resample.Normalize;

/** A step of an image or a video field. */
public sealed interface ImageStep
    permits ImageStep.Moving,
        ImageStep.Painting,
        ImageStep.Greying,
        ImageStep.Scaling,
        RandomErasing,
        Clip {
  /** A change of geometry. */
  record Moving(GeometryOp move) implements ImageStep {}

  /** A change of pixels. */
  record Painting(PixelOp paint) implements ImageStep {}

  /** The picture becomes grey, and the tensor gets that many channels. */
  record Greying(int channels) implements ImageStep {}

  /** The levels become other numbers. */
  record Scaling(Normalize normalize) implements ImageStep {}
}
