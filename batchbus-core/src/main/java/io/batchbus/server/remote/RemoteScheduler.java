package io.batchbus.server.remote;

import io.batchbus.planner.plan.Action;
import io.batchbus.server.pool.RowPool;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Shares the ordered blocks between the stream's own threads and those of other machines. Whoever
 * is free takes the oldest. A block that does not come back in time, or whole, is prepared here,
 * and only the first result counts. Any thread may call it.
 */
public final class RemoteScheduler {
  public static final int MAX_THREADS = 1024;

  private static final long MIN_PATIENCE_NS = Duration.ofSeconds(3).toNanos();
  private static final long MAX_PATIENCE_NS = Duration.ofSeconds(60).toNanos();
  private static final int USUAL_TIMES_OF_PATIENCE = 4;
  private static final int MAX_LATE = 4 * MAX_THREADS;

  private record Assignment(Action.Prepare order, long sinceNs) {}

  /** The stream's own threads. */
  public interface LocalWorkers {
    void submit(Action.Prepare order);

    /** Returns the order as another machine takes it, unless it has a sample known to be bad. */
    Optional<RemoteTask> taskFor(long id, Action.Prepare order);

    /** Another machine has filled all rows of that block. */
    void filled(Action.Prepare order);
  }

  private record Local(LocalWorkers workers, RowPool pool, int blocksAtOnce) {}

  /** How many remote threads are to be kept busy. */
  public final int threads;

  private final Deque<Action.Prepare> waiting = new ArrayDeque<>();
  private final Map<Long, Assignment> assigned = new HashMap<>();
  private final Map<Long, Long> lateSinceNs = new HashMap<>();
  private final Set<Integer> localBlocks = new HashSet<>();
  private @Nullable Local local;

  /** A worker may still hold a task of the server before this one. */
  private long nextId = ThreadLocalRandom.current().nextLong();

  private int idleTakers;
  private long usualNs = MIN_PATIENCE_NS;
  private long delivered;
  private long redone;

  public RemoteScheduler(int threads) {
    this.threads = threads;
  }

  public synchronized void start(LocalWorkers workers, RowPool pool, int blocksAtOnce) {
    local = new Local(workers, pool, blocksAtOnce);
  }

  public synchronized void submit(Action.Prepare order) {
    waiting.add(order);
    notifyAll();
    feedLocal();
  }

  /** Takes back what is overdue. Call it regularly. */
  public synchronized void poll() {
    long nowNs = System.nanoTime();

    for (Map.Entry<Long, Assignment> task : Map.copyOf(assigned).entrySet()) {
      if (nowNs - task.getValue().sinceNs >= patienceNs()) {
        if (lateSinceNs.size() == MAX_LATE) {
          lateSinceNs.clear();
        }
        lateSinceNs.put(task.getKey(), task.getValue().sinceNs);
        decline(task.getKey());
      }
    }
    feedLocal();
  }

  private long patienceNs() {
    return Math.clamp(USUAL_TIMES_OF_PATIENCE * usualNs, MIN_PATIENCE_NS, MAX_PATIENCE_NS);
  }

  public synchronized void finished(int block) {
    localBlocks.remove(block);
    feedLocal();
  }

  private void feedLocal() {
    while (waiting.size() > idleTakers && localBlocks.size() < local().blocksAtOnce) {
      prepareLocally(waiting.remove());
    }
  }

  private void prepareLocally(Action.Prepare order) {
    localBlocks.add(order.block());
    local().workers.submit(order);
  }

  private Local local() {
    return Objects.requireNonNull(local);
  }

  /** Waits that long at most for a block to prepare. */
  public synchronized Optional<RemoteTask> take(Duration patience) throws InterruptedException {
    long deadlineNs = System.nanoTime() + patience.toNanos();
    idleTakers++;
    try {
      while (waiting.isEmpty() && deadlineNs - System.nanoTime() > 0) {
        TimeUnit.NANOSECONDS.timedWait(this, deadlineNs - System.nanoTime());
      }
    } finally {
      idleTakers--;
    }
    if (waiting.isEmpty()) {
      return Optional.empty();
    }
    Action.Prepare order = waiting.remove();
    Optional<RemoteTask> task = local().workers.taskFor(nextId++, order);
    task.ifPresentOrElse(
        given -> assigned.put(given.id(), new Assignment(order, System.nanoTime())),
        () -> prepareLocally(order));
    return task;
  }

  /** Takes a task's rows, each field by field. Anything else says that it was not done. */
  public void give(long id, MemorySegment rows) {
    Local to;
    Action.Prepare order;
    synchronized (this) {
      Assignment task = assigned.get(id);
      Long sinceNs = task == null ? lateSinceNs.remove(id) : Long.valueOf(task.sinceNs);
      if (sinceNs == null) {
        return;
      }
      // One that was frozen for an hour says little of the next.
      usualNs += (Math.min(System.nanoTime() - sinceNs, 2 * patienceNs()) - usualNs) / 8;
      to = local();
      if (task == null || rows.byteSize() != task.order.samples().size() * to.pool.rowBytes()) {
        decline(id);
        return;
      }
      assigned.remove(id);
      order = task.order;
      delivered += order.samples().size();
    }
    long at = 0;
    for (int row = 0; row < order.samples().size(); row++) {
      for (MemorySegment field : to.pool.row(order.block(), row)) {
        field.copyFrom(rows.asSlice(at, field.byteSize()));
        at += field.byteSize();
      }
    }
    to.workers.filled(order);
  }

  private void decline(long id) {
    Assignment task = assigned.remove(id);
    if (task != null) {
      redone += task.order.samples().size();
      prepareLocally(task.order);
    }
  }

  public synchronized Map<String, Long> counters() {
    return Map.of("remote_samples", delivered, "remote_redone", redone);
  }
}
