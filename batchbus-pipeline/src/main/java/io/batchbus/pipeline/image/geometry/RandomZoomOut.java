package io.batchbus.pipeline.image.geometry;

import io.batchbus.pipeline.recipe.step.Range;
import io.batchbus.source.SampleRandom;

/** Puts the image anywhere on a larger one of the same proportions. */
public record RandomZoomOut(Range factor, Border border) implements GeometryOp.ToRandomSize {
  @Override
  public Geometry apply(Geometry image, SampleRandom random) {
    double drawn = factor.draw(random);
    long across = (long) ((double) image.width() * drawn) - image.width();
    long down = (long) ((double) image.height() * drawn) - image.height();
    long left = (long) random.between(0, (double) across);
    long top = (long) random.between(0, (double) down);
    return image.pad(new Margins(left, top, across - left, down - top), border);
  }

  @Override
  public boolean foldsInto(Geometry image) {
    return image.canPad(border);
  }
}
