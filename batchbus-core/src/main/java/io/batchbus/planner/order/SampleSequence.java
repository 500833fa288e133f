package io.batchbus.planner.order;

import java.util.Arrays;

/** Some samples, in an order. */
public interface SampleSequence {
  long size();

  long sampleAt(long position);

  /** Fills the array with the samples from that position on. */
  default void fill(long first, int[] samples) {
    Arrays.setAll(samples, at -> (int) sampleAt(first + at));
  }
}
