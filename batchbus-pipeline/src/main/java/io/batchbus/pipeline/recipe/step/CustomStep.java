package io.batchbus.pipeline.recipe.step;

import io.batchbus.BatchbusException;
import io.batchbus.source.SampleRandom;
import io.batchbus.text.Printable;
import java.util.random.RandomGenerator;

/** A step that a Java user wrote. It changes a tensor in place. */
public record CustomStep(String name, Work work) {
  /** The user's code. */
  public interface Work {
    void apply(float[] values, int[] shape, RandomGenerator random);
  }

  public void apply(float[] values, int[] shape, SampleRandom random) {
    try {
      work.apply(values, shape, random::nextLong);
    } catch (RuntimeException | AssertionError e) {
      throw new BatchbusException(
          Printable.of("the recipe's own step %s threw %s".formatted(name, e)), e);
    }
  }

  @Override
  public String toString() {
    return name;
  }
}
