package io.batchbus.pipeline.image.resample;

import java.util.Collections;
import java.util.List;

/** Turns each channel's level from 0 to 255 into {@code (level / 255 - mean) / deviation}. */
public record Normalize(List<Double> mean, List<Double> deviation) {
  public static final Normalize UNIT = of(List.of(0.0), List.of(1.0));

  /** Keeps the levels. */
  public static final Normalize LEVELS = of(List.of(0.0), List.of(1.0 / 255));

  /** One value stands for all three channels. */
  public static Normalize of(List<Double> mean, List<Double> deviation) {
    return new Normalize(
        mean.size() == 1 ? Collections.nCopies(3, mean.getFirst()) : mean,
        deviation.size() == 1 ? Collections.nCopies(3, deviation.getFirst()) : deviation);
  }

  public double scale(int channel) {
    return 1 / (255 * deviation.get(channel));
  }

  public double bias(int channel) {
    return -mean.get(channel) / deviation.get(channel);
  }
}
