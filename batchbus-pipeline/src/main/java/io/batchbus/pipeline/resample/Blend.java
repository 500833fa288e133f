package io.batchbus.pipeline.resample;

import io.batchbus.ElementType;
import io.batchbus.pipeline.decode.Region;
import io.batchbus.pipeline.transform.Geometry;
import io.batchbus.pipeline.transform.Normalize;
import io.batchbus.pipeline.transform.Size;

/**
 * What the kernels work on. For each output row, {@code blendRows} averages the source rows into
 * one line, and {@code blendColumns} averages along that line. Between them a pixel is one int of
 * three 10-bit channels, so that a single load fetches all three. The arithmetic is plain
 * multiplies and adds, which give the same bits at any vector width, interpreted or compiled.
 */
final class Blend {
  static final int BITS = 10;
  static final int CHANNEL = (1 << BITS) - 1;
  static final float STEPS_PER_LEVEL = 4;

  /** Adding this leaves a small number, rounded, in a float's lowest bits. */
  static final float ROUNDER = 1 << 23;

  /** Of the widest vector that a JVM has. */
  private static final int MAX_LANES = 64;

  final int width;
  final int height;
  final int capacity;
  final Taps across;
  final Taps down;
  final float[] scale = new float[3];
  final float[] bias = new float[3];
  final float[] outputRow;
  int[] line = new int[0];

  /** Bytes keep their levels: only floats are normalised. */
  Blend(Size size, ElementType type, Normalize normalize) {
    width = size.width();
    height = size.height();
    capacity = Math.ceilDiv(size.width(), MAX_LANES) * MAX_LANES;
    across = new Taps(capacity);
    down = new Taps(height);
    outputRow = new float[3 * capacity];
    boolean raw = type == ElementType.UINT8;
    for (int channel = 0; channel < 3; channel++) {
      // The kernel masks a channel but does not shift it down, which this makes up for.
      double unit = STEPS_PER_LEVEL * (1 << (BITS * channel));
      scale[channel] = (float) ((raw ? 1 : normalize.scale(channel)) / unit);
      bias[channel] = raw ? 0 : (float) normalize.bias(channel);
    }
  }

  Region prepare(Geometry geometry) {
    across.compute(geometry.x());
    down.compute(geometry.y());
    int columns = across.sourceTo - across.sourceFrom;
    int needed = columns + across.maxCount + MAX_LANES;
    if (line.length < needed) {
      line = new int[needed];
    }
    return new Region(across.sourceFrom, down.sourceFrom, columns, down.sourceTo - down.sourceFrom);
  }
}
