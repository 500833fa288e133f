package io.batchbus.server.source;

import io.batchbus.os.linux.ScratchPool;
import io.batchbus.source.IndexedSource;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.OptionalLong;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/** Threads on one queue of tasks. Each has its own writer for every recipe that it has met. */
final class WorkerThreads {
  /** It reports its own failures. */
  interface Task {
    void run(Function<RecipeWork, IndexedSource.RowWriter> writers);

    boolean isFor(RecipeWork recipe);

    /** Returns the sample that it is on. */
    long sample();
  }

  private static final int IDLE_CHECK_S = 1;

  private final BlockingQueue<Task> tasks = new LinkedBlockingQueue<>();
  private final List<Worker> workers = new ArrayList<>();

  WorkerThreads(String name, int count) {
    for (int i = 0; i < count; i++) {
      workers.add(new Worker(name + "-" + i));
    }
    workers.forEach(worker -> worker.thread.start());
  }

  void add(Task task) {
    tasks.add(task);
  }

  /** Returns a sample of that recipe that a thread has been on for so long. Call it regularly. */
  OptionalLong stuckSample(RecipeWork recipe, long nowNs, long limitNs) {
    for (Worker worker : workers) {
      Task task = worker.current;
      if (task == null
          || !task.equals(worker.seen)
          || recipe.source.isThrottled()
          || ScratchPool.isWaiting(worker.thread)) {
        worker.seen = task;
        worker.seenAtNs = nowNs;
      } else if (nowNs - worker.seenAtNs >= limitNs && task.isFor(recipe)) {
        return OptionalLong.of(task.sample());
      }
    }
    return OptionalLong.empty();
  }

  /** Waits that long at most for the threads to end. */
  void stop(Duration patience) {
    workers.forEach(worker -> worker.thread.interrupt());
    try {
      for (Worker worker : workers) {
        if (!worker.thread.join(patience)) {
          return;
        }
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }

  private final class Worker {
    final Thread thread;
    final Map<RecipeWork, IndexedSource.RowWriter> writers = new HashMap<>();
    volatile @Nullable Task current;
    @Nullable Task seen;
    long seenAtNs;

    Worker(String name) {
      thread = Thread.ofPlatform().name(name).daemon().unstarted(this::run);
    }

    private void run() {
      try {
        while (true) {
          Task task = tasks.poll(IDLE_CHECK_S, TimeUnit.SECONDS);
          if (task != null) {
            current = task;
            task.run(recipe -> writers.computeIfAbsent(recipe, _ -> recipe.source.newWriter()));
            current = null;
          }
          closeWritersOfEndedRecipes();
        }
      } catch (InterruptedException e) {
        Thread.currentThread().interrupt();
      } finally {
        writers.values().forEach(IndexedSource.RowWriter::close);
      }
    }

    private void closeWritersOfEndedRecipes() {
      for (var each = writers.entrySet().iterator(); each.hasNext(); ) {
        var writer = each.next();
        if (writer.getKey().hasEnded()) {
          writer.getValue().close();
          each.remove();
        }
      }
    }
  }
}
