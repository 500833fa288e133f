package io.batchbus.pipeline.image.resample;

import io.batchbus.pipeline.image.decode.Reduction;
import io.batchbus.pipeline.image.decode.Region;
import io.batchbus.pipeline.image.geometry.Geometry;

/** The taps and factors for one geometry, as {@code resample.c} takes them. */
public final class ResamplePlan {
  /** These two are as in {@code resample.c}. */
  private static final int BITS = 10;

  private static final float STEPS_PER_LEVEL = 4;

  final float[] scale = new float[3];
  final float[] bias = new float[3];
  private final float[] fill = new float[3];
  boolean hasFill;
  int width;
  int height;
  int capacity;
  Taps across = new Taps(0);
  Taps down = new Taps(0);
  float[] outputRow = new float[0];

  /** Gets ready for one geometry, and returns the part of the source that it needs. */
  public Region prepare(Geometry geometry, Reduction reduction, Normalize normalize) {
    if (width != geometry.width() || height != geometry.height()) {
      width = Math.toIntExact(geometry.width());
      height = Math.toIntExact(geometry.height());
      capacity = Math.ceilDiv(width, Resampler.MAX_LANES) * Resampler.MAX_LANES;
      across = new Taps(capacity);
      down = new Taps(height);
      outputRow = new float[3 * capacity];
    }
    for (int channel = 0; channel < 3; channel++) {
      // The kernel masks a channel but does not shift it down, which this makes up for.
      double unit = STEPS_PER_LEVEL * (1 << (BITS * channel));
      scale[channel] = (float) (normalize.scale(channel) / unit);
      bias[channel] = (float) normalize.bias(channel);
      int level = (geometry.border().fill() >> (8 * channel)) & 0xff;
      fill[channel] = (float) (level * unit) * scale[channel] + bias[channel];
    }
    hasFill = geometry.border().fill() != 0;
    Region squares = reduction.squares();
    Taps.Cells columnCells = new Taps.Cells(reduction.factor(), squares.left(), squares.width());
    Taps.Cells rowCells = new Taps.Cells(reduction.factor(), squares.top(), squares.height());
    across.compute(geometry.x(), columnCells, geometry.filter(), geometry.border().mode());
    down.compute(geometry.y(), rowCells, geometry.filter(), geometry.border().mode());
    int columns = across.sourceTo - across.sourceFrom;
    return new Region(across.sourceFrom, down.sourceFrom, columns, down.sourceTo - down.sourceFrom);
  }

  /** Colours the output row's padding, which the kernels leave black. */
  void fillPadding(int y) {
    for (int x = 0; hasFill && x < width; x++) {
      if (down.count[y] == 0 || across.count[x] == 0) {
        outputRow[x] = fill[0];
        outputRow[capacity + x] = fill[1];
        outputRow[2 * capacity + x] = fill[2];
      }
    }
  }
}
