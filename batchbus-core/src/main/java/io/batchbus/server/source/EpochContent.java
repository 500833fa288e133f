package io.batchbus.server.source;

import io.batchbus.planner.draw.Quotas;
import java.util.BitSet;
import java.util.Optional;

/**
 * What a consumer's epochs hold, as the source is now.
 *
 * @param subset empty for all samples
 * @param draws present if the epochs are drawn from those, by weight or from a mixture
 */
public record EpochContent(Optional<BitSet> subset, Optional<Quotas> draws) {
  public static final EpochContent ALL = new EpochContent(Optional.empty(), Optional.empty());

  /** Returns an epoch's length, unless it is that of the source. */
  public Optional<Integer> length() {
    return draws.map(Quotas::length).or(() -> subset.map(BitSet::cardinality));
  }

  public boolean mayHold(long sample) {
    return subset.map(chosen -> chosen.get((int) sample)).orElse(true);
  }
}
