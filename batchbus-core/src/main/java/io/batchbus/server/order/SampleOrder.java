package io.batchbus.server.order;

import io.batchbus.planner.plan.Demand;
import io.batchbus.planner.plan.Plan;
import io.batchbus.protocol.EpochInfo;
import io.batchbus.protocol.Frame;
import io.batchbus.server.source.EpochContent;
import java.util.BitSet;

/**
 * Translates between the samples that consumers ask for and the numbers that the planner hands out.
 * The two are the same unless the stream is one node's part of a job.
 */
public sealed interface SampleOrder permits DirectOrder, ShardedOrder {
  /** What a group asks of its next pass, and what it has had of that. */
  record Request(int group, EpochContent content, BitSet had, Frame.Begin begin, int batchSize) {}

  Plan plan();

  /** Returns the epochs as a consumer with that content and batch size sees them. */
  EpochInfo epochInfo(EpochContent content, int batchSize);

  Frame.EpochSize sizeOf(EpochContent content);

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
