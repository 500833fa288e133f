package io.batchbus.server.group;

import io.batchbus.planner.Planner;
import io.batchbus.planner.plan.Action;
import io.batchbus.planner.plan.Capacity;
import io.batchbus.planner.plan.Plan;
import io.batchbus.protocol.Frame;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * The one planner of a server's streams, which are recipes over the same source. A block has the
 * same samples and the same number in all their pools, and is prepared only for those that need it.
 */
public final class SharedPlanner {
  final Planner planner;
  final SeenPasses seen = new SeenPasses();

  /** That of the latest consumer to find nobody else. */
  Frame.Seed seed = new Frame.Seed(0, "");

  private final Map<Integer, BlockDelivery> streams = new LinkedHashMap<>();
  private int nextRecipe;

  public SharedPlanner(Plan plan) {
    planner = new Planner(plan, new AllPools());
  }

  /** Returns how many blocks have been in use, which a further stream needs memory for. */
  public int blocks() {
    return planner.blocks();
  }

  /** Returns the number by which the planner knows its recipe. */
  int add(BlockDelivery stream) {
    streams.put(nextRecipe, stream);
    return nextRecipe++;
  }

  void remove(int recipe) {
    streams.remove(recipe);
    planner.forgetRecipe(recipe);
  }

  /**
   * Has each stream carry out its part, and returns whether the next step should follow at once.
   */
  boolean step(BlockDelivery caller) {
    List<Action> actions = planner.plan();
    for (Action action : actions) {
      switch (action) {
        case Action.Continue _ -> {}
        case Action.Foresee(List<Long> samples) -> caller.foresee(samples);
        case Action.Prepare order ->
            Objects.requireNonNull(streams.get(order.recipe())).prepare(order);
        case Action.ForConsumer news -> {
          BlockDelivery stream =
              Objects.requireNonNull(streams.get(planner.recipeOf(news.consumer())));
          stream.carryOut(news);
          if (!stream.equals(caller)) {
            stream.wake.run();
          }
        }
      }
    }
    return actions.contains(new Action.Continue());
  }

  private final class AllPools implements Capacity {
    @Override
    public boolean reserve(int block) {
      for (BlockDelivery stream : streams.values()) {
        if (!stream.pool.reserve(block)) {
          return false;
        }
      }
      return true;
    }

    @Override
    public int replayBlocks() {
      return streams.values().stream().mapToInt(each -> each.pool.replayBlocks()).min().orElse(0);
    }
  }
}
