package io.batchbus.server.source;

import io.batchbus.source.SampleRandom;
import io.batchbus.source.TicketSampler;
import java.nio.FloatBuffer;
import java.util.Arrays;

/** Draws samples by weight, with replacement. The planner then hands out tickets, not samples. */
public final class WeightedSampler implements TicketSampler {
  private final double[] totals;
  private final FloatBuffer weights;

  /** Takes finite weights, none negative and not all zero. */
  public WeightedSampler(double[] weights) {
    double largest = Arrays.stream(weights).max().orElseThrow();
    totals = new double[weights.length];
    this.weights = FloatBuffer.allocate(weights.length);
    double total = 0;
    for (int sample = 0; sample < weights.length; sample++) {
      total += weights[sample] / largest;
      totals[sample] = total;
      this.weights.put(sample, (float) (weights[sample] / largest));
    }
  }

  FloatBuffer weights() {
    return weights;
  }

  @Override
  public long replacementFor(long ticket, SampleRandom random) {
    return sampleOf(ticket, random);
  }

  @Override
  public long sampleOf(long ticket, SampleRandom random) {
    double point = random.between(0, totals[totals.length - 1]);
    int low = 0;
    for (int high = totals.length - 1; low < high; ) {
      int middle = (low + high) >>> 1;
      if (totals[middle] > point) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return low;
  }
}
