package io.batchbus.server;

import io.batchbus.planner.Action;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.IndexedSource;
import io.batchbus.source.SampleRandom;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalLong;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.atomic.AtomicInteger;
import org.jspecify.annotations.Nullable;

/**
 * The threads that fill blocks. They share a block row by row, so that the first batch is as early
 * as it can be and the number of threads has no effect on any byte.
 */
final class Workers {
  /** What the workers tell the server's thread. */
  sealed interface Outcome {
    record Prepared(int block, int rows) implements Outcome {}

    /** Comes once for a sample, and before the block that lacks it. */
    record Bad(long sample, String reason) implements Outcome {}

    record Crashed(Throwable cause) implements Outcome {}
  }

  private static final class Job {
    final Action.Prepare order;
    final boolean[] good;
    final AtomicInteger unfinished;

    Job(Action.Prepare order) {
      this.order = order;
      good = new boolean[order.samples().size()];
      unfinished = new AtomicInteger(good.length);
    }
  }

  private record Row(Job job, int number) {
    long sample() {
      return job.order.samples().get(number);
    }
  }

  private final IndexedSource source;
  private final BlockPool pool;
  private final long seed;
  private final Runnable wakeServer;
  private final BlockingQueue<Row> rows = new LinkedBlockingQueue<>();
  private final Queue<Outcome> outcomes = new ConcurrentLinkedQueue<>();
  private final List<Worker> workers = new ArrayList<>();

  /** A bad sample stays bad, so that an epoch's length settles. */
  private final Set<Long> bad = ConcurrentHashMap.newKeySet();

  Workers(IndexedSource source, BlockPool pool, long seed, Runnable wakeServer) {
    this.source = source;
    this.pool = pool;
    this.seed = seed;
    this.wakeServer = wakeServer;
  }

  void start(int threads) {
    for (int i = 0; i < threads; i++) {
      Worker worker = new Worker("batchbus-worker-" + i);
      workers.add(worker);
      worker.thread.start();
    }
  }

  void submit(Action.Prepare order) {
    Job job = new Job(order);
    for (int number = 0; number < job.good.length; number++) {
      rows.add(new Row(job, number));
    }
  }

  @Nullable Outcome nextOutcome() {
    return outcomes.poll();
  }

  /** Returns a sample that a worker has been on for that long. Call it regularly. */
  OptionalLong stuckSample(long nowNs, long limitNs) {
    for (Worker worker : workers) {
      Row row = worker.current;
      if (row == null || !row.equals(worker.seen)) {
        worker.seen = row;
        worker.seenAtNs = nowNs;
      } else if (nowNs - worker.seenAtNs >= limitNs) {
        return OptionalLong.of(row.sample());
      }
    }
    return OptionalLong.empty();
  }

  /** Stops the threads, and returns whether all of them ended in time. */
  boolean stop(Duration patience) {
    workers.forEach(worker -> worker.thread.interrupt());
    try {
      for (Worker worker : workers) {
        if (!worker.thread.join(patience)) {
          return false;
        }
      }
      return true;
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      return false;
    }
  }

  private final class Worker {
    final Thread thread;
    volatile @Nullable Row current;
    @Nullable Row seen;
    long seenAtNs;

    Worker(String name) {
      thread = Thread.ofPlatform().name(name).daemon().unstarted(this::run);
    }

    private void run() {
      try (IndexedSource.RowWriter writer = source.newWriter()) {
        while (true) {
          Row row = rows.take();
          current = row;
          write(writer, row);
          current = null;
          if (row.job.unfinished.decrementAndGet() == 0) {
            int block = row.job.order.block();
            report(new Outcome.Prepared(block, pool.closeGaps(block, row.job.good)));
          }
        }
      } catch (InterruptedException e) {
        Thread.currentThread().interrupt();
      } catch (RuntimeException | Error e) {
        report(new Outcome.Crashed(e));
      }
    }

    private void write(IndexedSource.RowWriter writer, Row row) {
      long sample = row.sample();
      if (bad.contains(sample)) {
        return;
      }
      Action.Prepare order = row.job.order;
      try {
        writer.write(
            sample,
            new SampleRandom(seed, order.pass(), sample),
            pool.row(order.block(), row.number));
        row.job.good[row.number] = true;
      } catch (BadSampleException e) {
        // The report goes first: another worker may act on the set at once.
        synchronized (bad) {
          if (!bad.contains(sample)) {
            report(new Outcome.Bad(sample, String.valueOf(e.getMessage())));
            bad.add(sample);
          }
        }
      }
    }

    private void report(Outcome outcome) {
      outcomes.add(outcome);
      wakeServer.run();
    }
  }
}
