package io.batchbus.server.order;

import io.batchbus.planner.plan.Demand;
import io.batchbus.planner.plan.Plan;
import io.batchbus.protocol.EpochInfo;
import io.batchbus.protocol.Frame;
import java.util.BitSet;
import java.util.Optional;

/**
 * Translates between the samples that consumers ask for and the numbers that the planner hands out.
 * The two are the same unless the stream is one node's part of a job. An empty subset means all.
 */
public sealed interface SampleOrder permits DirectOrder, ShardedOrder {
  /** What a group asks of its next pass, and what it has had of that. */
  record Request(
      int group, Optional<BitSet> subset, Optional<BitSet> had, long leastPass, int batchSize) {}

  Plan plan();

  /** Returns the epochs as a consumer of that subset sees them. */
  EpochInfo epochInfo(Optional<BitSet> subset);

  /** Returns by how many bad samples the epochs of that subset are short. */
  long missing(Optional<BitSet> subset);

  /** Returns the most bits that a consumer's subset or state may have. */
  long maxBits();

  /** Refuses a consumer that the stream cannot serve. */
  void check(Frame.Attach request);

  Demand demand(Request request);

  /** Returns an offer of the planner as consumers understand it. */
  default Frame.Offer translate(Frame.Offer offer) {
    return offer;
  }

  /** That group has gone. */
  default void forget(int group) {}
}
