package io.batchbus.pipeline.image.geometry;

import io.batchbus.source.BadSampleException;
import io.batchbus.source.SampleRandom;
import java.util.Optional;

/** Adds margins. A negative one is cut off before the others are added. */
public record Pad(Margins margins, Border border) implements GeometryOp {

  @Override
  public Geometry apply(Geometry image, SampleRandom random) throws BadSampleException {
    long left = Math.max(0, -margins.left());
    long top = Math.max(0, -margins.top());
    long width = image.width() - left - Math.max(0, -margins.right());
    long height = image.height() - top - Math.max(0, -margins.bottom());
    if (width < 1 || height < 1) {
      throw new BadSampleException(
          "at %d x %d, nothing is left of it after the negative padding"
              .formatted(image.width(), image.height()));
    }
    Margins added =
        new Margins(
            Math.max(0, margins.left()),
            Math.max(0, margins.top()),
            Math.max(0, margins.right()),
            Math.max(0, margins.bottom()));
    return image.crop(left, top, width, height).pad(added, border);
  }

  /** A size that is out of bounds is reported with the first image. */
  @Override
  public Optional<Size> sizeAfter(Optional<Size> before) {
    return before
        .map(
            old ->
                new Size(old.width() + (int) margins.across(), old.height() + (int) margins.down()))
        .filter(size -> Math.min(size.width(), size.height()) > 0)
        .filter(size -> Math.max(size.width(), size.height()) <= Size.MAX_SIDE);
  }

  @Override
  public boolean foldsInto(Geometry image) {
    return image.canPad(border);
  }
}
