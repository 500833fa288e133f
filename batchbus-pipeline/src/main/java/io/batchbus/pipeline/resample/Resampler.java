package io.batchbus.pipeline.resample;

import static jdk.incubator.vector.VectorOperators.I2F;
import static jdk.incubator.vector.VectorOperators.LSHL;

import io.batchbus.ElementType;
import io.batchbus.pipeline.decode.Pixels;
import io.batchbus.pipeline.decode.Region;
import io.batchbus.pipeline.transform.Geometry;
import io.batchbus.pipeline.transform.Normalize;
import io.batchbus.pipeline.transform.Size;
import java.lang.foreign.MemorySegment;
import java.nio.ByteOrder;
import jdk.incubator.vector.FloatVector;
import jdk.incubator.vector.IntVector;
import jdk.incubator.vector.VectorSpecies;

/**
 * Resizes, pads, flips and normalises in one pass, from decoded pixels into a planar tensor.
 *
 * <p>For each output row, {@link #blendRows} averages the source rows into one line, and {@link
 * #blendColumns} averages along that line. Between them a pixel is one int of three 10-bit
 * channels, so that a single load fetches all three. Nothing but that line and one output row is
 * ever stored. The arithmetic is plain multiplies and adds, which give the same bits at any vector
 * width, interpreted or compiled.
 *
 * <p>The kernels pass no vector to a method of ours. If the compiler declined to inline it, every
 * vector would become an object, at four times the cost.
 */
public final class Resampler {
  private static final VectorSpecies<Integer> INTS = IntVector.SPECIES_PREFERRED;
  private static final VectorSpecies<Float> FLOATS = FloatVector.SPECIES_PREFERRED;
  private static final int LANES = INTS.length();

  private static final int BITS = 10;
  private static final int CHANNEL = (1 << BITS) - 1;
  private static final float STEPS_PER_LEVEL = 4;

  /** Adding this leaves a small number, rounded, in a float's lowest bits. */
  private static final float ROUNDER = 1 << 23;

  private final int height;
  private final int capacity;
  private final Taps across;
  private final Taps down;
  private final float[] scale = new float[3];
  private final float[] bias = new float[3];
  private final float[] outputRow;
  private final PlanarWriter writer;
  private int[] line = new int[0];

  /** Makes a resampler for one thread. Bytes keep their levels: only floats are normalised. */
  public Resampler(Size size, ElementType type, Normalize normalize) {
    height = size.height();
    capacity = Math.ceilDiv(size.width(), LANES) * LANES;
    across = new Taps(capacity);
    down = new Taps(height);
    outputRow = new float[3 * capacity];
    writer = new PlanarWriter(size, type);
    boolean raw = type == ElementType.UINT8;
    for (int channel = 0; channel < 3; channel++) {
      // The kernel masks a channel but does not shift it down, which this makes up for.
      double unit = STEPS_PER_LEVEL * (1 << (BITS * channel));
      scale[channel] = (float) ((raw ? 1 : normalize.scale(channel)) / unit);
      bias[channel] = raw ? 0 : (float) normalize.bias(channel);
    }
  }

  /** Gets ready for one image, and returns the part of it that {@link #write} needs. */
  public Region prepare(Geometry geometry) {
    across.compute(geometry.x());
    down.compute(geometry.y());
    int width = across.sourceTo - across.sourceFrom;
    int needed = width + across.maxCount + LANES;
    if (line.length < needed) {
      line = new int[needed];
    }
    return new Region(across.sourceFrom, down.sourceFrom, width, down.sourceTo - down.sourceFrom);
  }

  public void write(Pixels source, MemorySegment tensor) {
    for (int y = 0; y < height; y++) {
      blendRows(source, y);
      blendColumns();
      for (int channel = 0; channel < 3; channel++) {
        writer.write(outputRow, channel * capacity, tensor, channel, y);
      }
    }
  }

  private void blendRows(Pixels source, int y) {
    MemorySegment memory = source.memory();
    long top = source.offset(0, down.first[y]);
    long rowBytes = source.rowBytes();
    int taps = down.count[y];
    float[] weights = down.weights;
    for (int x = 0; x < source.width(); x += LANES) {
      FloatVector red = FloatVector.zero(FLOATS);
      FloatVector green = red;
      FloatVector blue = red;
      long at = top + (long) x * Pixels.PIXEL_BYTES;
      for (int tap = 0; tap < taps; tap++, at += rowBytes) {
        IntVector pixels = IntVector.fromMemorySegment(INTS, memory, at, ByteOrder.nativeOrder());
        FloatVector weight = FloatVector.broadcast(FLOATS, weights[tap * height + y]);
        red = red.add(weight.mul((FloatVector) pixels.and(0xff).convert(I2F, 0)));
        green = green.add(weight.mul((FloatVector) pixels.and(0xff00).convert(I2F, 0)));
        blue = blue.add(weight.mul((FloatVector) pixels.and(0xff0000).convert(I2F, 0)));
      }
      red.mul(STEPS_PER_LEVEL)
          .add(ROUNDER)
          .reinterpretAsInts()
          .and(CHANNEL)
          .or(
              green
                  .mul(STEPS_PER_LEVEL / 0x100)
                  .add(ROUNDER)
                  .reinterpretAsInts()
                  .lanewise(LSHL, BITS))
          .or(
              blue.mul(STEPS_PER_LEVEL / 0x10000)
                  .add(ROUNDER)
                  .reinterpretAsInts()
                  .lanewise(LSHL, 2 * BITS))
          .intoArray(line, x);
    }
  }

  private void blendColumns() {
    int taps = across.maxCount;
    float[] weights = across.weights;
    for (int x = 0; x < capacity; x += LANES) {
      FloatVector red = FloatVector.zero(FLOATS);
      FloatVector green = red;
      FloatVector blue = red;
      for (int tap = 0; tap < taps; tap++) {
        IntVector pixels = IntVector.fromArray(INTS, line, tap, across.first, x);
        FloatVector weight = FloatVector.fromArray(FLOATS, weights, tap * capacity + x);
        red = red.add(weight.mul((FloatVector) pixels.and(CHANNEL).convert(I2F, 0)));
        green = green.add(weight.mul((FloatVector) pixels.and(CHANNEL << BITS).convert(I2F, 0)));
        blue =
            blue.add(weight.mul((FloatVector) pixels.and(CHANNEL << (2 * BITS)).convert(I2F, 0)));
      }
      red.mul(scale[0]).add(bias[0]).intoArray(outputRow, x);
      green.mul(scale[1]).add(bias[1]).intoArray(outputRow, capacity + x);
      blue.mul(scale[2]).add(bias[2]).intoArray(outputRow, 2 * capacity + x);
    }
  }
}
