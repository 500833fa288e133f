package io.batchbus.pipeline.image;

import io.batchbus.pipeline.geometry.Move;
import io.batchbus.pipeline.paint.Paint;
import io.batchbus.pipeline.resample.Normalize;

/** A step of an image or a video field. */
public sealed interface ImageStep
    permits ImageStep.Moving,
        ImageStep.Painting,
        ImageStep.Greying,
        ImageStep.Scaling,
        Erasing,
        Clip {
  /** A change of geometry. */
  record Moving(Move move) implements ImageStep {}

  /** A change of pixels. */
  record Painting(Paint paint) implements ImageStep {}

  /** The picture becomes grey, and the tensor gets that many channels. */
  record Greying(int channels) implements ImageStep {}

  /** The levels become other numbers. */
  record Scaling(Normalize normalize) implements ImageStep {}
}
