package io.batchbus.pipeline.image.resample;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;

import io.batchbus.pipeline.image.decode.Pixels;
import io.batchbus.pipeline.image.decode.Reduction;
import io.batchbus.pipeline.image.decode.Region;
import io.batchbus.pipeline.image.geometry.Border;
import io.batchbus.pipeline.image.geometry.CenterCrop;
import io.batchbus.pipeline.image.geometry.Filter;
import io.batchbus.pipeline.image.geometry.Geometry;
import io.batchbus.pipeline.image.geometry.Size;
import io.batchbus.source.SampleRandom;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;
import org.junit.jupiter.api.Test;

class KernelsTest {
  /** A stream switches between them when it likes, and a seed must still fix every byte. */
  @Test
  void vectorsAndPlainLoopsGiveTheSameBits() {
    SplittableRandom random = new SplittableRandom(1);
    int[] noise = random.ints(300 * 300 + 64).toArray();
    for (int round = 0; round < 60; round++) {
      int side = random.nextInt(1, 70);
      Geometry geometry =
          Geometry.whole(random.nextInt(1, 300), random.nextInt(1, 300))
              .resize(side + round % 5, side, Filter.values()[round % 3]);
      ResamplePlan plan = new ResamplePlan();
      Region region =
          plan.prepare(
              new CenterCrop(
                      new Size(side + 9, side), new Border(Border.Mode.values()[round % 4], 0))
                  .apply(geometry, new SampleRandom(round)),
              Reduction.NONE,
              Normalize.of(List.of(0.4, 0.5, 0.6), List.of(0.2)));
      Pixels source =
          new Pixels(
              MemorySegment.ofArray(noise),
              0,
              300 * Pixels.PIXEL_BYTES,
              region.width(),
              region.height());
      PlainKernels plain = new PlainKernels();
      for (int y = 0; y < side; y++) {
        plain.blendRows(plan, source, y);
        plain.blendColumns(plan);
        float[] expected = visible(plan);
        Arrays.fill(plan.line, 0);
        Arrays.fill(plan.outputRow, 0);
        VectorKernels.blendRows(plan, source, y);
        VectorKernels.blendColumns(plan);
        assertArrayEquals(expected, visible(plan), "round " + round);
      }
    }
  }

  private static float[] visible(ResamplePlan plan) {
    float[] values = new float[3 * plan.width];
    for (int channel = 0; channel < 3; channel++) {
      System.arraycopy(
          plan.outputRow, channel * plan.capacity, values, channel * plan.width, plan.width);
    }
    return values;
  }
}
