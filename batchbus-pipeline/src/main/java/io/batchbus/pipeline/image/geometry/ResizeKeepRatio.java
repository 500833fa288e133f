package io.batchbus.pipeline.image.geometry;

import io.batchbus.source.BadSampleException;
import io.batchbus.source.SampleRandom;
import java.util.Optional;

/**
 * Scales and keeps the proportions, as timm's transform of that name does.
 *
 * @param longest 0 to cover the box, 1 to fit inside it, or anything between
 */
public record ResizeKeepRatio(Size box, double longest, Filter filter)
    implements GeometryOp.Resizing {

  @Override
  public Geometry apply(Geometry image, SampleRandom random) throws BadSampleException {
    double across = (double) image.width() / box.width();
    double down = (double) image.height() / box.height();
    double divisor = Math.max(across, down) * longest + Math.min(across, down) * (1 - longest);
    long width = (long) Math.rint((double) image.width() / divisor);
    long height = (long) Math.rint((double) image.height() / divisor);
    if (width < 1 || height < 1) {
      throw new BadSampleException(
          "at %d x %d it is too thin to be scaled into %s"
              .formatted(image.width(), image.height(), box));
    }
    return image.resize(width, height, filter);
  }

  @Override
  public Optional<Size> sizeAfter(Optional<Size> before) {
    return Optional.empty();
  }
}
