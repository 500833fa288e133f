package io.batchbus.planner;

import io.batchbus.planner.plan.Action;
import io.batchbus.planner.plan.Demand;
import io.batchbus.planner.plan.Plan;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Optional;

/**
 * For the benchmark: drives the planner with four consumers of unequal speed, on as many samples as
 * the argument says. Prints the seconds until the first offer, and the nanoseconds for each block.
 */
final class PlannerCost {
  private static final int BLOCKS = 400_000;
  private static final List<Integer> TAKES_IN_TEN = List.of(10, 8, 6, 3);

  private final Planner planner;
  private final List<Deque<Action.Offer>> offers = new ArrayList<>();
  private long blocks;

  private PlannerCost(int samples) {
    planner =
        new Planner(
            FreePaceTest.plan(samples, 16, Plan.Passes.SHUFFLED, 1),
            new Simulation.Memory(1024, 26));
    for (int consumer = 0; consumer < TAKES_IN_TEN.size(); consumer++) {
      offers.add(new ArrayDeque<>());
      planner.attach(consumer, 0, 64, false, Optional.empty());
      planner.begin(consumer, Demand.ALL);
    }
  }

  static void main(String[] arguments) {
    int samples = Integer.parseInt(arguments[0]);
    long startNs = System.nanoTime();
    new PlannerCost(samples).run(1);
    double startSeconds = (System.nanoTime() - startNs) / 1e9;
    new PlannerCost(1_000_000).run(BLOCKS); // Compiles it.
    // At least an epoch and a half of the fastest, so that samples are drawn from memory too.
    long count = Math.max(BLOCKS, samples / 16 * 3L / 2);
    startNs = System.nanoTime();
    new PlannerCost(samples).run(count);
    IO.println(startSeconds + " " + (System.nanoTime() - startNs) / count);
  }

  private void run(long count) {
    for (long tick = 0; blocks < count; tick++) {
      for (Action action : planner.plan()) {
        if (action instanceof Action.Prepare order) {
          blocks++;
          planner.prepared(order, order.samples().size(), false);
        } else if (action instanceof Action.Offer offer) {
          offers.get(offer.consumer()).add(offer);
        }
      }
      for (int consumer = 0; consumer < offers.size(); consumer++) {
        if (tick % 10 < TAKES_IN_TEN.get(consumer) && !offers.get(consumer).isEmpty()) {
          take(offers.get(consumer).remove());
        }
      }
    }
  }

  private void take(Action.Offer offer) {
    planner.took(offer.consumer(), 1);
    planner.release(offer.consumer(), offer.block());
    if (offer.remaining() == 0) {
      planner.end(offer.consumer(), true);
      planner.begin(offer.consumer(), Demand.ALL);
    }
  }
}
