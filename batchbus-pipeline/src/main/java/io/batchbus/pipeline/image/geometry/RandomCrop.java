package io.batchbus.pipeline.image.geometry;

import io.batchbus.source.BadSampleException;
import io.batchbus.source.SampleRandom;

/**
 * Pads, and keeps a rectangle from anywhere in the result.
 *
 * @param padsIfNeeded whether what still lacks in a direction is added on both its sides
 */
public record RandomCrop(Size size, Margins padding, boolean padsIfNeeded, Border border)
    implements GeometryOp.ToSize {

  @Override
  public Geometry apply(Geometry image, SampleRandom random) throws BadSampleException {
    Geometry padded = image.pad(margins(image), border);
    long spareWidth = padded.width() - size.width();
    long spareHeight = padded.height() - size.height();
    if (spareWidth < 0 || spareHeight < 0) {
      throw new BadSampleException(
          "at %d x %d it is too small for a crop of %s"
              .formatted(image.width(), image.height(), size));
    }
    long top = random.upTo(spareHeight);
    long left = random.upTo(spareWidth);
    return padded.crop(left, top, size.width(), size.height());
  }

  @Override
  public boolean foldsInto(Geometry image) {
    return image.canPad(border) || margins(image).equals(Margins.NONE);
  }

  private Margins margins(Geometry image) {
    if (!padsIfNeeded) {
      return padding;
    }
    long x = Math.max(0, size.width() - image.width() - padding.across());
    long y = Math.max(0, size.height() - image.height() - padding.down());
    return new Margins(
        padding.left() + x, padding.top() + y, padding.right() + x, padding.bottom() + y);
  }
}
