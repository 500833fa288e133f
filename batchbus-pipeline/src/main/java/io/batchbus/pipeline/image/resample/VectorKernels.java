package io.batchbus.pipeline.image.resample;

import static io.batchbus.pipeline.image.resample.ResamplePlan.BITS;
import static io.batchbus.pipeline.image.resample.ResamplePlan.CHANNEL;
import static io.batchbus.pipeline.image.resample.ResamplePlan.ROUNDER;
import static io.batchbus.pipeline.image.resample.ResamplePlan.STEPS_PER_LEVEL;
import static jdk.incubator.vector.VectorOperators.I2F;
import static jdk.incubator.vector.VectorOperators.LSHL;

import io.batchbus.pipeline.image.decode.Pixels;
import java.lang.foreign.MemorySegment;
import java.nio.ByteOrder;
import jdk.incubator.vector.FloatVector;
import jdk.incubator.vector.IntVector;
import jdk.incubator.vector.VectorSpecies;

/**
 * The two halves of a {@link ResamplePlan} on the Vector API.
 *
 * <p>They pass no vector to a method of ours. If the compiler declined to inline it, every vector
 * would become an object, at four times the cost.
 */
final class VectorKernels {
  private static final VectorSpecies<Integer> INTS = IntVector.SPECIES_PREFERRED;
  private static final VectorSpecies<Float> FLOATS = FloatVector.SPECIES_PREFERRED;
  private static final int LANES = INTS.length();

  private VectorKernels() {}

  static void blendRows(ResamplePlan plan, Pixels source, int y) {
    Taps down = plan.down;
    int height = plan.height;
    int[] line = plan.line;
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
          .max(ResamplePlan.LOWEST_ROUNDED)
          .min(ResamplePlan.HIGHEST_ROUNDED)
          .and(CHANNEL)
          .or(
              green
                  .mul(STEPS_PER_LEVEL / 0x100)
                  .add(ROUNDER)
                  .reinterpretAsInts()
                  .max(ResamplePlan.LOWEST_ROUNDED)
                  .min(ResamplePlan.HIGHEST_ROUNDED)
                  .lanewise(LSHL, BITS))
          .or(
              blue.mul(STEPS_PER_LEVEL / 0x10000)
                  .add(ROUNDER)
                  .reinterpretAsInts()
                  .max(ResamplePlan.LOWEST_ROUNDED)
                  .min(ResamplePlan.HIGHEST_ROUNDED)
                  .lanewise(LSHL, 2 * BITS))
          .intoArray(line, x);
    }
  }

  static void blendColumns(ResamplePlan plan) {
    if (plan.across.fitsWindows(LANES)) {
      permuteColumns(plan);
    } else {
      gatherColumns(plan);
    }
  }

  /** Picks each output's pixels from two vectors, which is much faster than a gather. */
  private static void permuteColumns(ResamplePlan plan) {

    Taps across = plan.across;
    int capacity = plan.capacity;
    int[] line = plan.line;
    float[] scale = plan.scale;
    float[] bias = plan.bias;
    float[] outputRow = plan.outputRow;
    int taps = across.maxCount;
    float[] weights = across.weights;
    for (int x = 0; x < plan.width; x += LANES) {
      FloatVector red = FloatVector.zero(FLOATS);
      FloatVector green = red;
      FloatVector blue = red;
      int start = across.windowStarts[x];
      IntVector places = IntVector.fromArray(INTS, across.first, x).sub(start);
      for (int tap = 0; tap < taps; tap++) {
        IntVector pixels =
            places.selectFrom(
                IntVector.fromArray(INTS, line, start + tap),
                IntVector.fromArray(INTS, line, start + tap + LANES));
        FloatVector weight = FloatVector.fromArray(FLOATS, weights, tap * capacity + x);
        red = red.add(weight.mul((FloatVector) pixels.and(CHANNEL).convert(I2F, 0)));
        green = green.add(weight.mul((FloatVector) pixels.and(CHANNEL << BITS).convert(I2F, 0)));
        blue =
            blue.add(weight.mul((FloatVector) pixels.and(CHANNEL << (2 * BITS)).convert(I2F, 0)));
      }
      red.reinterpretAsInts()
          .max(0)
          .min(ResamplePlan.HIGHEST_RED)
          .reinterpretAsFloats()
          .mul(scale[0])
          .add(bias[0])
          .intoArray(outputRow, x);
      green
          .reinterpretAsInts()
          .max(0)
          .min(ResamplePlan.HIGHEST_GREEN)
          .reinterpretAsFloats()
          .mul(scale[1])
          .add(bias[1])
          .intoArray(outputRow, capacity + x);
      blue.reinterpretAsInts()
          .max(0)
          .min(ResamplePlan.HIGHEST_BLUE)
          .reinterpretAsFloats()
          .mul(scale[2])
          .add(bias[2])
          .intoArray(outputRow, 2 * capacity + x);
    }
  }

  private static void gatherColumns(ResamplePlan plan) {
    Taps across = plan.across;
    int capacity = plan.capacity;
    int[] line = plan.line;
    float[] scale = plan.scale;
    float[] bias = plan.bias;
    float[] outputRow = plan.outputRow;
    int taps = across.maxCount;
    float[] weights = across.weights;
    for (int x = 0; x < plan.width; x += LANES) {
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
      red.reinterpretAsInts()
          .max(0)
          .min(ResamplePlan.HIGHEST_RED)
          .reinterpretAsFloats()
          .mul(scale[0])
          .add(bias[0])
          .intoArray(outputRow, x);
      green
          .reinterpretAsInts()
          .max(0)
          .min(ResamplePlan.HIGHEST_GREEN)
          .reinterpretAsFloats()
          .mul(scale[1])
          .add(bias[1])
          .intoArray(outputRow, capacity + x);
      blue.reinterpretAsInts()
          .max(0)
          .min(ResamplePlan.HIGHEST_BLUE)
          .reinterpretAsFloats()
          .mul(scale[2])
          .add(bias[2])
          .intoArray(outputRow, 2 * capacity + x);
    }
  }
}
