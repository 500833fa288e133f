package io.batchbus.server.source;

import io.batchbus.planner.plan.Action;
import io.batchbus.source.IndexedSource;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Function;
import java.util.stream.IntStream;

/**
 * One recipe's block, while its rows are written. As a task, it runs the recipe's stages on the
 * whole block. They may be slow, so that happens on the recipe's own threads.
 */
final class BlockTask implements WorkerThreads.Task {
  final RecipeWork recipe;
  final Action.Prepare order;

  private final boolean[] good;
  private final AtomicInteger unfinished;

  /** Each row's memory with its hidden fields, if the recipe has stages. */
  private final Map<Integer, List<MemorySegment>> memory = new ConcurrentHashMap<>();

  BlockTask(RecipeWork recipe, Action.Prepare order) {
    this.recipe = recipe;
    this.order = order;
    good = new boolean[order.samples().size()];
    unfinished = new AtomicInteger(good.length);
  }

  List<MemorySegment> memoryOf(int row) {
    List<MemorySegment> shared = recipe.pool.row(order.block(), row);
    return recipe.source.finishesBlocks()
        ? memory.computeIfAbsent(row, _ -> recipe.hidden.addTo(shared))
        : shared;
  }

  boolean isGood(int row) {
    return good[row];
  }

  void markGood(int row) {
    good[row] = true;
  }

  void rowEnded() {
    if (unfinished.decrementAndGet() > 0) {
      return;
    }
    if (recipe.source.finishesBlocks()) {
      recipe.ownThreads().add(this);
    } else {
      complete();
    }
  }

  @Override
  public void run(Function<RecipeWork, IndexedSource.RowWriter> writers) {
    if (recipe.enter()) {
      try {
        writers.apply(recipe).finish(goodRows().mapToObj(this::memoryOf).toList());
        memory.values().forEach(recipe.hidden::takeBack);
        complete();
      } catch (RuntimeException | Error e) {
        recipe.fail(e);
      } finally {
        recipe.exit();
      }
    }
  }

  private void complete() {
    recipe.pool.compact(order.block(), good);
    recipe.prepared(order, goodRows().mapToObj(order.samples()::get).toList());
  }

  private IntStream goodRows() {
    return IntStream.range(0, good.length).filter(this::isGood);
  }

  @Override
  public boolean isFor(RecipeWork other) {
    return recipe.equals(other);
  }

  @Override
  public long sample() {
    return order.samples().getFirst();
  }
}
