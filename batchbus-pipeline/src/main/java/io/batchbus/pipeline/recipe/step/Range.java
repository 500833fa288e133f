package io.batchbus.pipeline.recipe.step;

import io.batchbus.source.SampleRandom;

/** A range from which a step draws uniformly. */
public record Range(double low, double high) {
  public static Range of(double only) {
    return new Range(only, only);
  }

  public double draw(SampleRandom random) {
    return random.between(low, high);
  }
}
