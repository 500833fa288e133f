package io.batchbus.server.source;

import io.batchbus.planner.plan.Action;
import io.batchbus.source.SampleRandom;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.atomic.LongAdder;
import java.util.stream.Collectors;

/**
 * Has the blocks of a source's recipes filled. Threads share a block row by row, so that the first
 * batch is as early as it can be and the number of threads has no effect on any byte.
 *
 * <p>Recipes that are ordered the same block get their rows from one decode. A recipe that would
 * hold the others up gets threads of its own instead, and the system then divides the CPU.
 */
final class WorkerPool {
  /** A cheaper recipe always shares, so that a warming JVM and a busy machine change nothing. */
  private static final long MIN_SLOW_NS = Duration.ofMillis(5).toNanos();

  private static final double TOLERANCE = 1.5;

  final WorkerThreads shared;
  final RowCost decoding = new RowCost();
  final LongAdder decodes = new LongAdder();

  private final long seed;
  private final List<RecipeWork> recipes = new ArrayList<>();

  /** By the block's number. */
  private final Map<Integer, List<BlockTask>> ordered = new LinkedHashMap<>();

  WorkerPool(int threads, long seed) {
    shared = new WorkerThreads("batchbus-worker", threads);
    this.seed = seed;
  }

  synchronized void add(RecipeWork recipe) {
    recipes.add(recipe);
  }

  /** The threads end with the last recipe. */
  void remove(RecipeWork recipe, Duration patience) {
    boolean wasLast;
    synchronized (this) {
      wasLast = recipes.remove(recipe) && recipes.isEmpty();
    }
    if (wasLast) {
      shared.stop(patience);
    }
  }

  synchronized int recipes() {
    return recipes.size();
  }

  SampleRandom randomOf(Action.Prepare order, long ticket) {
    return new SampleRandom(seed, order.pass(), ticket);
  }

  /** Nothing starts before {@link #flush}, since other recipes may be ordered that block too. */
  synchronized void order(BlockTask block) {
    ordered.computeIfAbsent(block.order.block(), _ -> new ArrayList<>()).add(block);
  }

  synchronized void flush() {
    Set<RecipeWork> slow = ordered.isEmpty() ? Set.of() : slowRecipes();
    for (List<BlockTask> blocks : ordered.values()) {
      Map<Boolean, List<BlockTask>> bySpeed =
          blocks.stream().collect(Collectors.partitioningBy(each -> slow.contains(each.recipe)));
      start(bySpeed.getOrDefault(false, List.of()), shared);
      for (BlockTask alone : bySpeed.getOrDefault(true, List.of())) {
        start(List.of(alone), alone.recipe.ownThreads());
      }
    }
    ordered.clear();
  }

  /** A shared row may take about as long as the cheapest recipe's would on its share of the CPU. */
  private Set<RecipeWork> slowRecipes() {
    record Measured(RecipeWork recipe, long ns) {}
    List<Measured> cheapFirst =
        recipes.stream()
            .map(recipe -> new Measured(recipe, recipe.cost.ns()))
            .sorted(Comparator.comparingLong(Measured::ns))
            .toList();
    long totalNs = decoding.ns();
    for (int i = 0; i < cheapFirst.size(); i++) {
      double allowedNs = TOLERANCE * recipes.size() * (decoding.ns() + cheapFirst.getFirst().ns());
      totalNs += cheapFirst.get(i).ns();
      if (cheapFirst.get(i).ns() > MIN_SLOW_NS && totalNs > allowedNs) {
        return cheapFirst.stream().skip(i).map(Measured::recipe).collect(Collectors.toSet());
      }
    }
    return Set.of();
  }

  private void start(List<BlockTask> blocks, WorkerThreads threads) {
    if (blocks.isEmpty()) {
      return;
    }
    QueueingTask rows = new QueueingTask(this, blocks, threads);
    if (blocks.getFirst().recipe.source.fetchers() == 0) {
      threads.add(rows);
    } else {
      rows.queueRows(); // Their fetches must not wait for earlier rows.
    }
  }
}
