package io.batchbus.pipeline.resample;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;

import io.batchbus.ElementType;
import io.batchbus.pipeline.decode.Pixels;
import io.batchbus.pipeline.decode.Region;
import io.batchbus.pipeline.transform.Recipe;
import io.batchbus.pipeline.transform.Size;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.SampleRandom;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.OptionalInt;
import java.util.SplittableRandom;
import org.junit.jupiter.api.Test;

class KernelsTest {
  /** A stream switches between them when it likes, and a seed must still fix every byte. */
  @Test
  void vectorsAndPlainLoopsGiveTheSameBits() throws BadSampleException {
    SplittableRandom random = new SplittableRandom(1);
    int[] noise = random.ints(300 * 300 + 64).toArray();
    for (int round = 0; round < 60; round++) {
      int side = random.nextInt(1, 70);
      Recipe recipe =
          Recipe.named(Recipe.NAMES.get(round % Recipe.NAMES.size()), OptionalInt.of(side));
      Blend blend = new Blend(new Size(side, side), ElementType.FLOAT32, recipe.normalize());
      Region region =
          blend.prepare(
              recipe.geometry(
                  random.nextInt(1, 300), random.nextInt(1, 300), new SampleRandom(1, 0, round)));
      Pixels source =
          new Pixels(
              MemorySegment.ofArray(noise),
              0,
              300 * Pixels.PIXEL_BYTES,
              region.width(),
              region.height());
      PlainKernels plain = new PlainKernels();
      for (int y = 0; y < side; y++) {
        plain.blendRows(blend, source, y);
        plain.blendColumns(blend);
        float[] expected = visible(blend);
        Arrays.fill(blend.line, 0);
        Arrays.fill(blend.outputRow, 0);
        VectorKernels.blendRows(blend, source, y);
        VectorKernels.blendColumns(blend);
        assertArrayEquals(expected, visible(blend), "round " + round);
      }
    }
  }

  private static float[] visible(Blend blend) {
    float[] values = new float[3 * blend.width];
    for (int channel = 0; channel < 3; channel++) {
      System.arraycopy(
          blend.outputRow, channel * blend.capacity, values, channel * blend.width, blend.width);
    }
    return values;
  }
}
