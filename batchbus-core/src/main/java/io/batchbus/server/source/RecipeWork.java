package io.batchbus.server.source;

import io.batchbus.planner.plan.Action;
import io.batchbus.server.pool.RowPool;
import io.batchbus.server.remote.RemoteScheduler;
import io.batchbus.server.remote.RemoteTask;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.IndexedSource;
import io.batchbus.source.SampleRandom;
import io.batchbus.source.TicketSampler;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.LongAdder;
import org.jspecify.annotations.Nullable;

/** One recipe as the workers see it. Its bad samples and its failure are its own. */
final class RecipeWork implements RemoteScheduler.LocalWorkers {
  /** What the workers tell the server's thread. */
  sealed interface Outcome {
    record Prepared(Action.Prepare order, List<Long> good) implements Outcome {}

    /** Comes when a sample turns bad, and before the block that lacks it. */
    record Bad(long sample, String reason) implements Outcome {}

    record Recovered(long sample) implements Outcome {}

    record Crashed(Throwable cause) implements Outcome {}
  }

  private static final Duration STOP_PATIENCE = Duration.ofSeconds(2);

  final IndexedSource source;
  final RowPool pool;
  final WorkerPool workers;
  final HiddenFieldBuffers hidden;
  final RowCost cost = new RowCost();

  /** Those that were decoded for another recipe too. */
  final LongAdder sharedRows = new LongAdder();

  private final PipelineSettings pipeline;
  private final Runnable wakeServer;
  private final Queue<Outcome> outcomes = new ConcurrentLinkedQueue<>();

  /** A bad sample stays bad unless its source says otherwise, so that an epoch's length settles. */
  private final Set<Long> bad = ConcurrentHashMap.newKeySet();

  /** The stream, and each thread that is writing. The last to leave frees the memory. */
  private final AtomicInteger users = new AtomicInteger(1);

  private volatile boolean hasEnded;
  private volatile @Nullable WorkerThreads ownThreads;

  RecipeWork(PipelineSettings pipeline, RowPool pool, WorkerPool workers, Runnable wakeServer) {
    this.pipeline = pipeline;
    this.pool = pool;
    this.workers = workers;
    this.wakeServer = wakeServer;
    source = pipeline.source();
    hidden = new HiddenFieldBuffers(source.hiddenFields());
  }

  @Override
  public void submit(Action.Prepare order) {
    workers.order(new BlockTask(this, order));
    workers.flush();
  }

  @Override
  public Optional<RemoteTask> taskFor(long id, Action.Prepare order) {
    RemoteTask task = new RemoteTask(id, new ArrayList<>(), new ArrayList<>());
    for (long ticket : order.samples()) {
      SampleRandom random = workers.randomOf(order, ticket);
      task.samples().add(sampleOf(order, ticket, random));
      task.states().add(random.state());
    }
    return task.samples().stream().anyMatch(bad::contains) ? Optional.empty() : Optional.of(task);
  }

  @Override
  public void filled(Action.Prepare order) {
    prepared(order, order.samples());
  }

  /** Returns nothing if the order names samples. */
  Optional<TicketSampler> samplerOf(Action.Prepare order) {
    return order.sampler().or(pipeline::sampler);
  }

  long sampleOf(Action.Prepare order, long ticket, SampleRandom random) {
    Optional<TicketSampler> sampler = samplerOf(order);
    return sampler.isEmpty() ? ticket : sampler.get().sampleOf(ticket, random);
  }

  /** They start when they are first needed. */
  synchronized WorkerThreads ownThreads() {
    WorkerThreads threads = ownThreads;
    if (threads == null) {
      threads = new WorkerThreads("batchbus-recipe", hasEnded ? 0 : pipeline.threads());
      ownThreads = threads;
    }
    return threads;
  }

  OptionalLong stuckSample(long nowNs, long limitNs) {
    OptionalLong stuck = workers.shared.stuckSample(this, nowNs, limitNs);
    WorkerThreads own = ownThreads;
    return stuck.isPresent() || own == null ? stuck : own.stuckSample(this, nowNs, limitNs);
  }

  @Nullable Outcome nextOutcome() {
    return outcomes.poll();
  }

  boolean isBad(long sample) {
    return bad.contains(sample);
  }

  void markBad(long sample, BadSampleException fault) {
    // The report goes first: another worker may act on the set at once.
    synchronized (bad) {
      if (!bad.contains(sample)) {
        report(new Outcome.Bad(sample, String.valueOf(fault.getMessage())));
        bad.add(sample);
        fault.onRecovery(() -> recover(sample));
        source.watch(sample, () -> recover(sample));
      }
    }
  }

  private void recover(long sample) {
    synchronized (bad) {
      if (bad.remove(sample)) {
        report(new Outcome.Recovered(sample));
      }
    }
  }

  void prepared(Action.Prepare order, List<Long> good) {
    report(new Outcome.Prepared(order, good));
  }

  void fail(Throwable cause) {
    report(new Outcome.Crashed(cause));
  }

  private void report(Outcome outcome) {
    outcomes.add(outcome);
    wakeServer.run();
  }

  /** Returns whether the calling thread may use the pool and the source, until it exits. */
  boolean enter() {
    return !hasEnded && users.getAndUpdate(count -> count == 0 ? 0 : count + 1) > 0;
  }

  void exit() {
    if (users.decrementAndGet() == 0) {
      pool.close();
      source.close();
    }
  }

  boolean hasEnded() {
    return hasEnded;
  }

  void end() {
    hasEnded = true;
    ownThreads().stop(STOP_PATIENCE);
    workers.remove(this, STOP_PATIENCE);
    exit();
  }
}
