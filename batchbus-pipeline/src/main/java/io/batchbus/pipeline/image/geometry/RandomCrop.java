package io.batchbus.pipeline.image.geometry;

import io.batchbus.source.BadSampleException;
import io.batchbus.source.SampleRandom;

/** Pads every side with black, and keeps a rectangle from anywhere in that. */
public record RandomCrop(Size size, int padding) implements GeometryOp.ToSize {

  @Override
  public Geometry apply(Geometry image, SampleRandom random) throws BadSampleException {
    long spareWidth = image.width() + 2L * padding - size.width();
    long spareHeight = image.height() + 2L * padding - size.height();
    if (spareWidth < 0 || spareHeight < 0) {
      throw new BadSampleException(
          "at %d x %d it is too small for a crop of %s"
              .formatted(image.width(), image.height(), size));
    }
    long top = random.upTo(spareHeight);
    long left = random.upTo(spareWidth);
    return image.crop(left - padding, top - padding, size.width(), size.height());
  }
}
