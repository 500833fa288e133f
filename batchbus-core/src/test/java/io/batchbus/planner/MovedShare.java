package io.batchbus.planner;

import io.batchbus.planner.plan.Plan;
import io.batchbus.planner.shard.NodeRanks;
import io.batchbus.planner.shard.NodeSharding;
import io.batchbus.source.SampleRandom;
import java.util.BitSet;
import java.util.Optional;
import java.util.function.IntUnaryOperator;

/**
 * Runs each node's own division of a job, and finds the share of samples that leave their holder.
 */
public final class MovedShare {
  private MovedShare() {}

  /** Prints it for each local batch. */
  public static void main(String[] batches) {
    for (String batch : batches) {
      System.out.println(of(256, Integer.parseInt(batch), 20));
    }
  }

  public static double of(int nodes, int batch, int steps) {
    int samples = nodes * batch * steps;
    Plan plan =
        new Plan(
            samples,
            16,
            Plan.Passes.SHUFFLED,
            false,
            0,
            Plan.Cutting.ROWS,
            64,
            1,
            2,
            0,
            1,
            Optional.empty());
    IntUnaryOperator holders = sample -> Math.floorMod(SampleRandom.hash(0, sample), nodes);
    BitSet seen = new BitSet();
    long moved = 0;
    for (int node = 0; node < nodes; node++) {
      NodeSharding sharding =
          new NodeSharding(
              plan,
              new NodeRanks(node, 1, nodes, true),
              new NodeSharding.Key(Optional.empty(), Optional.empty(), batch, 0, false),
              holders);
      for (long ticket = 0; ticket < sharding.tickets(); ticket++) {
        int sample = (int) sharding.slot(0, ticket).sample();
        seen.set(sample);
        moved += holders.applyAsInt(sample) == node ? 0 : 1;
      }
    }
    if (seen.cardinality() != samples) {
      throw new AssertionError("some samples are missing");
    }
    return (double) moved / samples;
  }
}
