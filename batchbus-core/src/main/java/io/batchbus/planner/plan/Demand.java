package io.batchbus.planner.plan;

import io.batchbus.planner.draw.DrawnEpoch;
import java.util.BitSet;
import java.util.Optional;

/**
 * What a consumer asks of an epoch. Nobody may change the set afterwards.
 *
 * @param samples empty for all that the source has
 * @param leastPass earlier passes may hold augmentations that it got before it attached
 * @param drawn takes the place of the samples, if the epoch is drawn by weight or from a mixture
 * @param chunks present if a fixed order is bucketed
 */
public record Demand(
    Optional<BitSet> samples, long leastPass, Optional<DrawnEpoch> drawn, Optional<Chunks> chunks) {
  public static final Demand ALL = new Demand(Optional.empty(), 0);

  /**
   * How one node's rows are sorted, a chunk of steps at a time. Its tickets start with a chunk.
   *
   * @param seed orders the steps of each chunk, and is the same on all nodes
   * @param done the rows of the first chunk that the consumer had before it resumed
   */
  public record Chunks(int ranks, long seed, int done) {}

  public Demand(Optional<BitSet> samples, long leastPass) {
    this(samples, leastPass, Optional.empty(), Optional.empty());
  }

  public Demand(DrawnEpoch drawn, long leastPass) {
    this(Optional.empty(), leastPass, Optional.of(drawn), Optional.empty());
  }

  /** Returns how many rows it asks for, of an epoch of that many. */
  public long rows(long whole) {
    return drawn
            .map(DrawnEpoch::owed)
            .or(() -> samples.map(some -> (long) some.cardinality()))
            .orElse(whole)
        - chunks.map(Chunks::done).orElse(0);
  }
}
