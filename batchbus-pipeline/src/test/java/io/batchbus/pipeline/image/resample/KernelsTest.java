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
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.List;
import java.util.SplittableRandom;
import org.junit.jupiter.api.Test;

class KernelsTest {
  /** A seed must fix every byte on any processor. A width that this one lacks falls back. */
  @Test
  void allWidthsOfVectorGiveTheSameBits() {
    SplittableRandom random = new SplittableRandom(1);
    MemorySegment noise =
        Arena.ofAuto().allocateFrom(ValueLayout.JAVA_INT, random.ints(300 * 300 + 64).toArray());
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
          new Pixels(noise, 0, 300 * Pixels.PIXEL_BYTES, region.width(), region.height());
      for (int lanes : List.of(8, 16)) {
        assertArrayEquals(rows(plan, source, 4), rows(plan, source, lanes), "round " + round);
      }
    }
  }

  private static float[] rows(ResamplePlan plan, Pixels source, int maxLanes) {
    float[] all = new float[3 * plan.width * plan.height];
    try (Resampler resampler = new Resampler(maxLanes)) {
      resampler.write(
          plan,
          source,
          (values, stride, y) -> {
            for (int channel = 0; channel < 3; channel++) {
              System.arraycopy(
                  values, channel * stride, all, (3 * y + channel) * plan.width, plan.width);
            }
          });
    }
    return all;
  }
}
