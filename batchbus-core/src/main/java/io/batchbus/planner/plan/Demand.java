package io.batchbus.planner.plan;

import java.util.BitSet;
import java.util.Optional;

/**
 * What a consumer asks of an epoch. Nobody may change the set afterwards.
 *
 * @param samples empty for all that the source has
 * @param leastPass earlier passes may hold augmentations that it got before it attached
 */
public record Demand(Optional<BitSet> samples, long leastPass) {
  public static final Demand ALL = new Demand(Optional.empty(), 0);
}
