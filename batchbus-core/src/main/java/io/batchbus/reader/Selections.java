package io.batchbus.reader;

import io.batchbus.protocol.Selection;
import java.nio.FloatBuffer;
import java.util.BitSet;
import java.util.List;
import java.util.stream.Stream;

/** Checks what a user gives as a subset or as weights, and puts it into a selection. */
final class Selections {
  private Selections() {}

  static Selection withSamples(Selection old, long[] samples) {
    BitSet chosen = new BitSet();
    for (long sample : samples) {
      if (sample < 0 || sample >= Integer.MAX_VALUE || chosen.get((int) sample)) {
        throw new IllegalArgumentException(
            "the subset has sample %d twice, or no stream has it. Leave it out".formatted(sample));
      }
      chosen.set((int) sample);
    }
    return nonEmpty(new Selection(chosen, List.of(), old.weights()));
  }

  static Selection withClasses(Selection old, String[] classes) {
    return nonEmpty(
        new Selection(
            new BitSet(), Stream.of(classes).distinct().sorted().toList(), old.weights()));
  }

  private static Selection nonEmpty(Selection selection) {
    if (!selection.hasSubset()) {
      throw new IllegalArgumentException("the subset has no samples. Choose some");
    }
    return selection;
  }

  /** They are stored as shares of the largest, so that a float holds any of them. */
  static Selection withWeights(Selection old, double[] weights) {
    double largest = 0;
    for (int sample = 0; sample < weights.length; sample++) {
      if (!Double.isFinite(weights[sample]) || weights[sample] < 0) {
        throw new IllegalArgumentException(
            "sample %d has the weight %s. Give each a number, 0 or more"
                .formatted(sample, weights[sample]));
      }
      largest = Math.max(largest, weights[sample]);
    }
    if (largest == 0) {
      throw new IllegalArgumentException("no weight is over 0. Give some sample one that is");
    }
    FloatBuffer shares = FloatBuffer.allocate(weights.length);
    for (double weight : weights) {
      shares.put((float) (weight / largest));
    }
    return new Selection(old.numbers(), old.classes(), shares.flip());
  }
}
