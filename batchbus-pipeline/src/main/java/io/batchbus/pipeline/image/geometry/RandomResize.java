package io.batchbus.pipeline.image.geometry;

import io.batchbus.source.SampleRandom;

/** Scales the shorter side to a length from {@code least} up to, but without, {@code end}. */
public record RandomResize(int least, int end, Filter filter)
    implements GeometryOp.ToRandomSize, GeometryOp.Resizing {
  @Override
  public Geometry apply(Geometry image, SampleRandom random) {
    int side = least + (int) random.upTo(end - least - 1);
    return new Resize(side, Integer.MAX_VALUE, filter).apply(image, random);
  }
}
