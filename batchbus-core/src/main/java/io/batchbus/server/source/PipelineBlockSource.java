package io.batchbus.server.source;

import io.batchbus.BatchbusException;
import io.batchbus.os.linux.FreeMemory;
import io.batchbus.planner.plan.Action;
import io.batchbus.planner.plan.Plan;
import io.batchbus.protocol.EpochInfo;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.PoolLayout;
import io.batchbus.server.pool.Pool;
import io.batchbus.server.pool.RowPool;
import io.batchbus.server.pool.SparseRows;
import io.batchbus.server.remote.RemoteScheduler;
import io.batchbus.source.Bucketing;
import io.batchbus.source.IndexedSource;
import io.batchbus.source.StepOutput;
import io.batchbus.spec.StreamSettings;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalDouble;
import java.util.OptionalLong;

/** Blocks of equal rows, which the server's own threads prepare from an indexed source. */
public final class PipelineBlockSource implements BlockSource {
  private static final long MIN_SAMPLE_TIMEOUT_NS = Duration.ofSeconds(20).toNanos();

  private final IndexedSource source;
  private final StreamSettings settings;
  private final PipelineSettings pipeline;
  private final Rescanner rescans;
  private final SourceSamples samples;
  private final RowPool pool;
  private final RecipeWork work;

  public PipelineBlockSource(
      String name, PipelineSettings pipeline, StreamSettings settings, Runnable wakeServer) {
    this(
        pipeline,
        settings,
        new RowPool(name, pipeline.source(), settings.memoryBytes(), FreeMemory::bytes),
        new WorkerPool(pipeline.threads(), settings.seed()),
        wakeServer);
  }

  /** Returns the blocks of another recipe over the same samples, of which that many are in use. */
  public PipelineBlockSource beside(
      String name, PipelineSettings other, StreamSettings its, int blocks, Runnable wakeServer) {
    RowPool own = pool.beside(name, other.source(), its.memoryBytes(), blocks);
    return new PipelineBlockSource(other, its, own, work.workers, wakeServer);
  }

  private PipelineBlockSource(
      PipelineSettings pipeline,
      StreamSettings settings,
      RowPool pool,
      WorkerPool workers,
      Runnable wakeServer) {
    if (pipeline.remote().isPresent() && SparseRows.areAmong(pipeline.source().fields())) {
      pool.close();
      throw new BatchbusException(
          "remote workers send all of a row's room, and a field of any length has too much. Crop it, lower its max_seconds or max_pixels, or leave --listen out");
    }
    this.pool = pool;
    this.settings = settings;
    this.pipeline = pipeline;
    source = pipeline.source();
    boolean isWeighted = pipeline.sampler().isPresent();
    EpochInfo epochInfo =
        new EpochInfo(
            false,
            settings.shuffled(),
            true,
            OptionalLong.of(source.size()),
            OptionalLong.empty(),
            1,
            pipeline.rescans(),
            source.identity() + (isWeighted ? ", weighted" : ""));
    samples = new SourceSamples(epochInfo, pipeline);
    rescans = new Rescanner(source, wakeServer);
    work = new RecipeWork(pipeline, pool, workers, wakeServer);
    workers.add(work);
    pipeline.remote().ifPresent(remote -> remote.start(work, pool, busyBlocks()));
  }

  /**
   * Returns how many blocks keep its own threads busy. They share one row by row, but only one
   * finishes it.
   */
  private int busyBlocks() {
    int busy =
        Math.ceilDiv(pipeline.threads() + 2 * source.fetchers(), pool.layout().rowsPerBlock());
    return Math.max(busy, source.finishesBlocks() ? pipeline.threads() : 0) + 1;
  }

  @Override
  public Plan plan() {
    PoolLayout layout = pool.layout();
    Plan.Passes inOrder = source.augments() ? Plan.Passes.ORDERED : Plan.Passes.IDENTICAL;
    return settings
        .plan(
            samples.size(),
            layout.rowsPerBlock(),
            settings.shuffled() ? Plan.Passes.SHUFFLED : inOrder,
            Plan.Cutting.ROWS,
            layout.blocks(),
            busyBlocks() + pipeline.remote().map(remote -> remote.threads).orElse(0))
        .with(
            source.pieces().filter(_ -> source.shufflesInWindows()),
            source.bucketing().map(Bucketing::batches).orElse(0));
  }

  private OptionalDouble bucketKey(int block, boolean isGood) {
    Optional<Bucketing> bucketing = source.bucketing();
    if (bucketing.isEmpty()) {
      return OptionalDouble.empty();
    }
    return OptionalDouble.of(
        isGood ? bucketing.get().key().applyAsDouble(pool.row(block, 0)) : Double.NaN);
  }

  @Override
  public Pool pool() {
    return pool;
  }

  @Override
  public SourceSamples samples() {
    return samples;
  }

  @Override
  public void foresee(List<Long> firsts) {
    firsts.forEach(source::foresee);
  }

  @Override
  public List<Frame.Counter> counters() {
    Map<String, Long> all = new HashMap<>(source.counters());
    pipeline.remote().ifPresent(remote -> all.putAll(remote.counters()));
    if (work.workers.recipes() > 1 || work.sharedRows.sum() > 0) {
      all.put("recipes", (long) work.workers.recipes());
      all.put("decoded_samples", work.workers.decodes.sum());
      all.put("shared_samples", work.sharedRows.sum());
    }
    return all.entrySet().stream()
        .map(entry -> new Frame.Counter(entry.getKey(), entry.getValue()))
        .toList();
  }

  @Override
  public long rescan() {
    return rescans.request();
  }

  @Override
  public int threads() {
    return pipeline.threads();
  }

  @Override
  public void submit(Action.Prepare order) {
    pipeline
        .remote()
        .ifPresentOrElse(
            remote -> remote.submit(order), () -> work.workers.order(new BlockTask(work, order)));
  }

  @Override
  public void startOrders() {
    work.workers.flush();
  }

  @Override
  public List<SourceEvent> poll(long nowNs) {
    checkWorkers(nowNs);
    pipeline.remote().ifPresent(RemoteScheduler::poll);
    List<SourceEvent> events = new ArrayList<>();
    rescans
        .poll()
        .ifPresent(
            news -> {
              samples.grow(news.size());
              events.add(news);
            });
    for (RecipeWork.Outcome outcome; (outcome = work.nextOutcome()) != null; ) {
      events.add(
          switch (outcome) {
            case RecipeWork.Outcome.Prepared(Action.Prepare order, List<Long> good) -> {
              pipeline.remote().ifPresent(remote -> remote.finished(order.block()));
              yield new SourceEvent.Prepared(
                  order, good, 0, good.size(), false, bucketKey(order.block(), !good.isEmpty()));
            }
            case RecipeWork.Outcome.Bad(long sample, String reason) ->
                samples.skipped.add(source, sample, reason, pipeline.maxSkipped());
            case RecipeWork.Outcome.Recovered(long sample) -> samples.skipped.remove(sample);
            case RecipeWork.Outcome.Crashed(Throwable cause) ->
                throw cause instanceof BatchbusException known
                    ? known
                    : new IllegalStateException("a worker crashed: " + cause, cause);
          });
    }
    // It comes before its block, while the consumers are still reading.
    events.addAll(0, source.takeOutput().stream().map(PipelineBlockSource::printed).toList());
    return events;
  }

  private static SourceEvent printed(StepOutput output) {
    return new SourceEvent.Printed(
        new Frame.Output(Frame.Output.Channel.valueOf(output.channel()), output.text()));
  }

  private void checkWorkers(long nowNs) {
    long limitNs = Math.max(settings.stallTimeout().toNanos(), MIN_SAMPLE_TIMEOUT_NS);
    OptionalLong stuck = work.stuckSample(nowNs, limitNs);
    if (stuck.isPresent()) {
      throw new BatchbusException(
          "%s has not loaded in %s. Check its storage, or raise --stall-timeout"
              .formatted(
                  Printable.of(source.describe(stuck.getAsLong())),
                  Units.seconds(Duration.ofNanos(limitNs))));
    }
  }

  @Override
  public void close() {
    work.end();
  }
}
