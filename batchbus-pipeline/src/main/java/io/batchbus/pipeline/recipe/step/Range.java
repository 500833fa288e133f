package io.batchbus.pipeline.recipe.step;

import io.batchbus.source.SampleRandom;

/** The numbers that a step draws from, evenly. */
public record Range(double low, double high) {
  public static Range of(double only) {
    return new Range(only, only);
  }

  public double draw(SampleRandom random) {
    return random.between(low, high);
  }
}
