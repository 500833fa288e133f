package io.batchbus.server.source;

import io.batchbus.source.IndexedSource;
import java.util.List;
import java.util.function.Function;

/** Queues the rows of one block. As a task, it spares the server's thread a wake-up for each. */
record QueueingTask(WorkerPool pool, List<BlockTask> blocks, WorkerThreads threads)
    implements WorkerThreads.Task {
  void queueRows() {
    for (int number = 0; number < blocks.getFirst().order.samples().size(); number++) {
      RowTask row = new RowTask(pool, blocks, number);
      var _ = row.fetched.whenComplete((_, _) -> threads.add(row));
    }
  }

  @Override
  public void run(Function<RecipeWork, IndexedSource.RowWriter> writers) {
    try {
      queueRows();
    } catch (RuntimeException | Error e) {
      blocks.forEach(block -> block.recipe.fail(e));
    }
  }

  @Override
  public boolean isFor(RecipeWork recipe) {
    return blocks.stream().anyMatch(block -> block.recipe.equals(recipe));
  }

  @Override
  public long sample() {
    return blocks.getFirst().sample();
  }
}
