package io.batchbus.pipeline.image;

import io.batchbus.pipeline.image.color.PixelOp;
import io.batchbus.pipeline.image.geometry.GeometryOp;
import io.batchbus.pipeline.image.resample.Normalize;
import io.batchbus.pipeline.source.catalog.Box;

/** A step of an image or a video field. */
public sealed interface ImageStep
    permits ImageStep.Geometric,
        ImageStep.Pixelwise,
        ImageStep.Grayscale,
        ImageStep.Normalization,
        ImageStep.External,
        ImageStep.BoxFilter,
        RandomIouCrop,
        RandomErasing {
  /** A change of geometry. */
  record Geometric(GeometryOp op) implements ImageStep {}

  /** A change of pixels. */
  record Pixelwise(PixelOp op) implements ImageStep {}

  /** The picture becomes grey, and the tensor gets that many channels. */
  record Grayscale(int channels) implements ImageStep {}

  /** Boxes that are now smaller than this are dropped. */
  record BoxFilter(double minSide, double minArea) implements ImageStep {
    boolean keeps(Box box) {
      return Math.min(box.width(), box.height()) >= minSide && box.area() >= minArea;
    }
  }

  /** The levels are normalised. */
  record Normalization(Normalize normalize) implements ImageStep {}

  /** A step that another kind of sample applies itself, such as the choice of a video's frames. */
  non-sealed interface External extends ImageStep {}
}
