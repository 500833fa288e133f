package io.batchbus.pipeline.image.geometry;

import io.batchbus.pipeline.recipe.step.Range;
import io.batchbus.source.SampleRandom;

/** Scales the image to fit a size, times a random factor. */
public record ScaleJitter(Size target, Range factor, Filter filter)
    implements GeometryOp.ToRandomSize, GeometryOp.Resizing {
  @Override
  public Geometry apply(Geometry image, SampleRandom random) {
    double fit =
        Math.min(
            target.width() / (double) image.width(), target.height() / (double) image.height());
    return image.scale(fit * factor.draw(random), filter);
  }
}
