package io.batchbus.server.source;

import io.batchbus.BatchbusException;
import io.batchbus.os.linux.ScratchPool;
import io.batchbus.planner.plan.Action;
import io.batchbus.server.pool.RowPool;
import io.batchbus.server.remote.RemoteScheduler;
import io.batchbus.server.remote.RemoteTask;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.IndexedSource;
import io.batchbus.source.SampleRandom;
import io.batchbus.source.StoredSample;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * The threads that fill blocks. They share a block row by row, so that the first batch is as early
 * as it can be and the number of threads has no effect on any byte.
 */
final class WorkerPool implements RemoteScheduler.LocalWorkers {
  /** What the workers tell the server's thread. */
  sealed interface Outcome {
    record Prepared(Action.Prepare order, List<Long> good) implements Outcome {}

    /** Comes when a sample turns bad, and before the block that lacks it. */
    record Bad(long sample, String reason) implements Outcome {}

    record Recovered(long sample) implements Outcome {}

    record Crashed(Throwable cause) implements Outcome {}
  }

  private static final class BlockTask {
    final Action.Prepare order;
    final boolean[] good;
    final AtomicInteger unfinished;

    /** Each row's memory, once it is written. */
    final Map<Integer, List<MemorySegment>> memory = new ConcurrentHashMap<>();

    BlockTask(Action.Prepare order) {
      this.order = order;
      good = new boolean[order.samples().size()];
      unfinished = new AtomicInteger(good.length);
    }

    List<Long> goodSamples() {
      return IntStream.range(0, good.length)
          .filter(row -> good[row])
          .mapToObj(order.samples()::get)
          .toList();
    }
  }

  private record Row(
      BlockTask job,
      int number,
      long sample,
      SampleRandom random,
      CompletableFuture<StoredSample> fetched) {}

  private static final int MAX_REDRAWS = 10_000;
  private static final CompletableFuture<StoredSample> NOTHING =
      CompletableFuture.completedFuture(StoredSample.NOTHING);

  private final IndexedSource source;
  private final Optional<WeightedSampler> sampler;
  private final RowPool pool;
  private final HiddenFieldBuffers hidden;
  private final long seed;
  private final Runnable wakeServer;
  private final BlockingQueue<Row> rows = new LinkedBlockingQueue<>();
  private final Queue<Outcome> outcomes = new ConcurrentLinkedQueue<>();
  private final List<Worker> workers = new ArrayList<>();

  /** A bad sample stays bad unless its source says otherwise, so that an epoch's length settles. */
  private final Set<Long> bad = ConcurrentHashMap.newKeySet();

  WorkerPool(PipelineSettings pipeline, RowPool pool, long seed, Runnable wakeServer) {
    source = pipeline.source();
    sampler = pipeline.sampler();
    hidden = new HiddenFieldBuffers(source.hiddenFields());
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

  @Override
  public void submit(Action.Prepare order) {
    BlockTask job = new BlockTask(order);
    for (int number = 0; number < job.good.length; number++) {
      SampleRandom random = new SampleRandom(seed, order.pass(), order.samples().get(number));
      long sample = sampleOf(order.samples().get(number), random);
      Row row =
          new Row(
              job, number, sample, random, bad.contains(sample) ? NOTHING : source.fetch(sample));
      var _ = row.fetched.whenComplete((_, _) -> rows.add(row));
    }
  }

  private long sampleOf(long ticket, SampleRandom random) {
    return sampler.isPresent() ? sampler.get().draw(random) : ticket;
  }

  @Override
  public Optional<RemoteTask> taskFor(long id, Action.Prepare order) {
    RemoteTask task = new RemoteTask(id, new ArrayList<>(), new ArrayList<>());
    for (long ticket : order.samples()) {
      SampleRandom random = new SampleRandom(seed, order.pass(), ticket);
      task.samples().add(sampleOf(ticket, random));
      task.states().add(random.state());
    }
    return task.samples().stream().anyMatch(bad::contains) ? Optional.empty() : Optional.of(task);
  }

  @Nullable Outcome nextOutcome() {
    return outcomes.poll();
  }

  /** Returns a sample that a worker has been on for that long. Call it regularly. */
  OptionalLong stuckSample(long nowNs, long limitNs) {
    for (Worker worker : workers) {
      Row row = worker.current;
      if (row == null
          || !row.equals(worker.seen)
          || source.isThrottled()
          || ScratchPool.isWaiting(worker.thread)) {
        worker.seen = row;
        worker.seenAtNs = nowNs;
      } else if (nowNs - worker.seenAtNs >= limitNs) {
        return OptionalLong.of(worker.sample);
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
    volatile long sample;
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

          if (!row.fetched.isCompletedExceptionally()) {
            row.fetched.resultNow().release().run();
          }
          if (row.job.unfinished.decrementAndGet() == 0) {
            finish(writer, row.job);
            pool.closeGaps(row.job.order.block(), row.job.good);
            report(new Outcome.Prepared(row.job.order, row.job.goodSamples()));
          }
          current = null;
        }
      } catch (InterruptedException e) {
        Thread.currentThread().interrupt();
      } catch (RuntimeException | Error e) {
        report(new Outcome.Crashed(e));
      }
    }

    private void write(IndexedSource.RowWriter writer, Row row) {
      write(writer, row, row.sample, row.fetched);
      for (int draws = 0; sampler.isPresent() && !row.job.good[row.number]; draws++) {
        if (draws == MAX_REDRAWS) {
          throw new BatchbusException("nearly all of the weight is on bad samples. Mend them");
        }
        write(writer, row, sampler.get().draw(row.random), NOTHING);
      }
    }

    private void write(
        IndexedSource.RowWriter writer,
        Row row,
        long sample,
        CompletableFuture<StoredSample> fetched) {
      if (bad.contains(sample)) {
        return;
      }
      this.sample = sample;
      try {
        writer.write(sample, StoredSample.resultOf(fetched), row.random, memoryOf(row));
        row.job.good[row.number] = true;
      } catch (BadSampleException e) {
        // The report goes first: another worker may act on the set at once.
        synchronized (bad) {
          if (!bad.contains(sample)) {
            report(new Outcome.Bad(sample, String.valueOf(e.getMessage())));
            bad.add(sample);
            e.onRecovery(() -> recover(sample));
          }
        }
      }
    }

    private List<MemorySegment> memoryOf(Row row) {
      List<MemorySegment> shared = pool.row(row.job.order.block(), row.number);
      return source.finishesBlocks()
          ? row.job.memory.computeIfAbsent(row.number, _ -> hidden.addTo(shared))
          : shared;
    }

    private void finish(IndexedSource.RowWriter writer, BlockTask job) {
      if (source.finishesBlocks()) {
        writer.finish(
            IntStream.range(0, job.good.length)
                .filter(row -> job.good[row])
                .mapToObj(row -> Objects.requireNonNull(job.memory.get(row)))
                .toList());
        job.memory.values().forEach(hidden::takeBack);
      }
    }
  }

  @Override
  public void filled(Action.Prepare order) {
    report(new Outcome.Prepared(order, order.samples()));
  }

  private void recover(long sample) {
    synchronized (bad) {
      bad.remove(sample);
      report(new Outcome.Recovered(sample));
    }
  }

  private void report(Outcome outcome) {
    outcomes.add(outcome);
    wakeServer.run();
  }
}
