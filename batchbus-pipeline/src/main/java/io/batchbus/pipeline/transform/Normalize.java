package io.batchbus.pipeline.transform;

import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * Turns a level from 0 to 255 into {@code (level / 255 - mean) / deviation}, channel by channel.
 */
public record Normalize(List<Double> mean, List<Double> deviation) {
  static final Normalize NONE = new Normalize(List.of(0.0, 0.0, 0.0), List.of(1.0, 1.0, 1.0));
  static final Normalize IMAGENET =
      new Normalize(List.of(0.485, 0.456, 0.406), List.of(0.229, 0.224, 0.225));
  static final Normalize CIFAR =
      new Normalize(List.of(0.4914, 0.4822, 0.4465), List.of(0.2470, 0.2435, 0.2616));

  public double scale(int channel) {
    return 1 / (255 * deviation.get(channel));
  }

  public double bias(int channel) {
    return -mean.get(channel) / deviation.get(channel);
  }

  /** Returns the means and then the deviations, between spaces. */
  @Override
  public String toString() {
    return Stream.concat(mean.stream(), deviation.stream())
        .map(String::valueOf)
        .collect(Collectors.joining(" "));
  }
}
