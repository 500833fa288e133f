package io.batchbus.pipeline.image.resample;

import io.batchbus.pipeline.image.decode.Pixels;
import io.batchbus.pipeline.image.geometry.Axis;
import io.batchbus.pipeline.image.geometry.Border;
import io.batchbus.pipeline.image.geometry.Filter;
import java.util.Arrays;

/** Shrinks a picture for the decoded cache, with the same filter as a recipe's resize. */
public final class Downscaler {
  private Downscaler() {}

  /** Fills the target. */
  public static void shrink(Pixels source, Pixels target) {
    Taps across = taps(source.width(), target.width());
    Taps down = taps(source.height(), target.height());
    float[] line = new float[3 * source.width()];
    for (int y = 0; y < target.height(); y++) {
      Arrays.fill(line, 0);
      for (int tap = 0; tap < down.count[y]; tap++) {
        float weight = down.weights[tap * target.height() + y];
        for (int x = 0; x < source.width(); x++) {
          int pixel = source.get(x, down.sourceFrom + down.first[y] + tap);
          line[3 * x] += weight * (pixel & 0xff);
          line[3 * x + 1] += weight * ((pixel >> 8) & 0xff);
          line[3 * x + 2] += weight * ((pixel >> 16) & 0xff);
        }
      }
      for (int x = 0; x < target.width(); x++) {
        int pixel = 0;
        for (int channel = 0; channel < 3; channel++) {
          float level = 0.5f;
          for (int tap = 0; tap < across.count[x]; tap++) {
            level +=
                across.weights[tap * target.width() + x]
                    * line[3 * (across.sourceFrom + across.first[x] + tap) + channel];
          }
          pixel |= Math.min(0xff, (int) level) << (8 * channel);
        }
        target.set(x, y, pixel);
      }
    }
  }

  private static Taps taps(int from, int to) {
    Taps taps = new Taps(to);
    taps.compute(
        new Axis(0, from, to, 0, to, 0, 1, to),
        new Taps.Cells(1, 0, from),
        Filter.BILINEAR,
        Border.Mode.CONSTANT);
    return taps;
  }
}
