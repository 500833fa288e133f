package io.batchbus.pipeline.image.geometry;

import io.batchbus.source.SampleRandom;
import java.util.List;

/** Scales the shorter side to one of some lengths, or less if the longer would pass its limit. */
public record RandomShortestSize(List<Integer> sides, int maxSide, Filter filter)
    implements GeometryOp.ToRandomSize, GeometryOp.Resizing {
  @Override
  public Geometry apply(Geometry image, SampleRandom random) {
    double side = sides.get((int) random.upTo(sides.size() - 1));
    return image.scale(
        Math.min(
            side / (double) Math.min(image.width(), image.height()),
            maxSide / (double) Math.max(image.width(), image.height())),
        filter);
  }
}
