package io.batchbus.pipeline.image.resample;

import io.batchbus.pipeline.image.decode.Reduction;
import io.batchbus.pipeline.image.decode.Region;
import io.batchbus.pipeline.image.geometry.Geometry;

/**
 * What the kernels work on. For each output row, {@code blendRows} averages the source rows into
 * one line, and {@code blendColumns} averages along that line. Between them a pixel is one int of
 * three 10-bit channels, so that a single load fetches all three. The arithmetic is plain
 * multiplies and adds, which give the same bits at any vector width, interpreted or compiled.
 */
public final class ResamplePlan {
  static final int BITS = 10;
  static final int CHANNEL = (1 << BITS) - 1;
  static final float STEPS_PER_LEVEL = 4;

  /** Adding this leaves a small number, rounded, in a float's lowest bits. */
  static final float ROUNDER = 1 << 23;

  /** Of the widest vector that a JVM has. */
  private static final int MAX_LANES = 64;

  /** A bicubic sum overshoots. It is clamped to these as an int, which is faster than a float. */
  static final int LOWEST_ROUNDED = Float.floatToRawIntBits(ROUNDER);

  static final int HIGHEST_ROUNDED = Float.floatToRawIntBits(ROUNDER + 255 * STEPS_PER_LEVEL);
  static final int HIGHEST_RED = Float.floatToRawIntBits(255 * STEPS_PER_LEVEL);
  static final int HIGHEST_GREEN = Float.floatToRawIntBits(255 * STEPS_PER_LEVEL * (1 << BITS));
  static final int HIGHEST_BLUE =
      Float.floatToRawIntBits(255 * STEPS_PER_LEVEL * (1 << (2 * BITS)));

  final float[] scale = new float[3];
  final float[] bias = new float[3];
  private final float[] fill = new float[3];
  private boolean hasFill;
  int width;
  int height;
  int capacity;
  Taps across = new Taps(0);
  Taps down = new Taps(0);
  float[] outputRow = new float[0];
  int[] line = new int[0];

  /** Gets ready for one geometry, and returns the part of the source that it needs. */
  public Region prepare(Geometry geometry, Reduction reduction, Normalize normalize) {
    if (width != geometry.width() || height != geometry.height()) {
      width = Math.toIntExact(geometry.width());
      height = Math.toIntExact(geometry.height());
      capacity = Math.ceilDiv(width, MAX_LANES) * MAX_LANES;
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
    int needed = columns + across.maxCount + 2 * MAX_LANES;
    if (line.length < needed) {
      line = new int[needed];
    }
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
