package io.batchbus.server;

import io.batchbus.BatchbusException;
import io.batchbus.device.PoolMirror;
import io.batchbus.os.linux.FreeMemory;
import io.batchbus.planner.plan.Action;
import io.batchbus.planner.plan.Plan;
import io.batchbus.protocol.Connection;
import io.batchbus.protocol.EpochInfo;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.PoolLayout;
import io.batchbus.protocol.ProtocolException;
import io.batchbus.source.Field;
import io.batchbus.source.IndexedSource;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.function.UnaryOperator;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** Blocks of equal rows, which the server's own threads prepare from an indexed source. */
final class PipelineBlockSource implements BlockSource {
  private static final long MIN_SAMPLE_TIMEOUT_NS = Duration.ofSeconds(20).toNanos();
  private static final int CLASSES_SHOWN = 10;
  private static final Duration STOP_PATIENCE = Duration.ofSeconds(2);

  private final IndexedSource source;
  private final StreamSettings settings;
  private final PipelineSettings pipeline;
  private final Rescanner rescans;
  private final String identity;
  private final BlockPool pool;
  private final WorkerPool workers;
  private final SkippedSamples skipped;

  /** As the planner knows it. The source may be ahead. */
  private long size;

  PipelineBlockSource(
      String name, PipelineSettings pipeline, StreamSettings settings, Runnable wakeServer) {
    this.settings = settings;
    source = pipeline.source();
    this.pipeline = pipeline;
    size = source.size();
    identity = source.identity() + (isWeighted() ? ", weighted" : "");
    rescans = new Rescanner(source, wakeServer);
    pool = new BlockPool(name, source.fields(), settings.memoryBytes(), FreeMemory::bytes);
    skipped = new SkippedSamples(source, pipeline.maxSkipped());
    workers = new WorkerPool(pipeline, pool, settings.seed(), wakeServer);
    workers.start(pipeline.threads());
    pipeline
        .remote()
        .ifPresent(
            remote -> remote.start(new RemoteScheduler.LocalWorkers(workers, pool, busyBlocks())));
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
            source.size(),
            layout.rowsPerBlock(),
            settings.shuffled() ? Plan.Passes.SHUFFLED : inOrder,
            Plan.Cutting.ROWS,
            layout.blocks(),
            busyBlocks() + pipeline.remote().map(remote -> remote.threads).orElse(0))
        .with(source.pieces());
  }

  @Override
  public boolean reserve(int block) {
    return pool.reserve(block);
  }

  @Override
  public int replayBlocks() {
    PoolLayout layout = pool.layout();
    return (int) Math.min(layout.blocks() / 4, MAX_REPLAY_BYTES / layout.blockBytes());
  }

  @Override
  public void welcome(
      Connection connection, Optional<BitSet> subset, UnaryOperator<Frame.Welcome> edit) {
    PoolLayout layout = pool.layout();
    Frame.Welcome welcome =
        edit.apply(
            new Frame.Welcome(
                epochInfo(subset), missing(subset), layout.fileBytes(), layout, settings.shown()));
    connection.queue(welcome, pool.readOnly());
    skipped.named().stream()
        .filter(bad -> subset.map(chosen -> chosen.get((int) bad.sample())).orElse(true))
        .forEach(bad -> connection.queue(new Frame.Skipped(welcome.skipped(), bad.forConsumers())));
  }

  @Override
  public EpochInfo epochInfo() {
    return new EpochInfo(
        false,
        settings.shuffled(),
        true,
        OptionalLong.of(size),
        OptionalLong.empty(),
        1,
        pipeline.rescans(),
        identity);
  }

  @Override
  public long missing(Optional<BitSet> subset) {
    return isWeighted() ? 0 : subset.map(skipped::countIn).orElse(skipped.count());
  }

  @Override
  public boolean isWeighted() {
    return pipeline.sampler().isPresent();
  }

  @Override
  public BitSet samplesOf(List<String> classes) {
    List<String> known = source.classes();
    BitSet labels = new BitSet();
    for (String name : classes) {
      if (!known.contains(name)) {
        throw ProtocolException.refusal(
            Printable.of(
                "the stream has no class \"%s\". Its %s are: %s%s"
                    .formatted(
                        name,
                        Units.count(known.size(), "class"),
                        known.stream().limit(CLASSES_SHOWN).collect(Collectors.joining(", ")),
                        known.size() > CLASSES_SHOWN ? ", ..." : "")));
      }
      labels.set(known.indexOf(name));
    }
    BitSet samples = new BitSet();
    IntStream.range(0, (int) size)
        .filter(sample -> source.label(sample) >= 0 && labels.get(source.label(sample)))
        .forEach(samples::set);
    return samples;
  }

  @Override
  public void foresee(List<Long> samples) {
    samples.forEach(source::foresee);
  }

  @Override
  public List<Frame.Counter> counters() {
    Map<String, Long> all = new HashMap<>(source.counters());
    pipeline.remote().ifPresent(remote -> all.putAll(remote.counters()));
    return all.entrySet().stream()
        .map(entry -> new Frame.Counter(entry.getKey(), entry.getValue()))
        .toList();
  }

  @Override
  public int holder(int sample) {
    return source.holder(sample);
  }

  @Override
  public long rescan() {
    return rescans.request();
  }

  @Override
  public long skipped() {
    return skipped.count();
  }

  @Override
  public int threads() {
    return pipeline.threads();
  }

  @Override
  public long reservedBytes() {
    return pool.reservedBytes();
  }

  @Override
  public MemorySegment fixPool() {
    return pool.fix();
  }

  @Override
  public PoolMirror.Content contentOf(Prepared block) {
    PoolLayout layout = pool.layout();
    List<PoolMirror.Range> ranges = new ArrayList<>();
    for (int field = 0; field < layout.fields().size(); field++) {
      long bytes = block.rows() * layout.fields().get(field).rowBytes();
      if (layout.fields().get(field).form() == Field.Form.TENSOR) {
        ranges.add(new PoolMirror.Range(layout.offset(field, block.order().block(), 0), bytes));
      }
    }
    return new PoolMirror.Content(ranges, List.of());
  }

  @Override
  public void submit(Action.Prepare order) {
    pipeline.remote().ifPresentOrElse(remote -> remote.submit(order), () -> workers.submit(order));
  }

  @Override
  public List<Event> poll(long nowNs) {
    checkWorkers(nowNs);
    pipeline.remote().ifPresent(RemoteScheduler::poll);
    List<Event> events = new ArrayList<>();
    rescans
        .poll()
        .ifPresent(
            news -> {
              size = news.size();
              events.add(news);
            });
    for (WorkerPool.Outcome outcome; (outcome = workers.nextOutcome()) != null; ) {
      events.add(
          switch (outcome) {
            case WorkerPool.Outcome.Prepared(Action.Prepare order, List<Long> good) -> {
              pipeline.remote().ifPresent(remote -> remote.finished(order.block()));
              yield new Prepared(order, good, 0, good.size(), false);
            }
            case WorkerPool.Outcome.Bad(long sample, String reason) -> skipped.add(sample, reason);
            case WorkerPool.Outcome.Crashed(Throwable cause) ->
                throw cause instanceof BatchbusException known
                    ? known
                    : new IllegalStateException("a worker crashed: " + cause, cause);
          });
    }
    return events;
  }

  private void checkWorkers(long nowNs) {
    long limitNs = Math.max(settings.stallTimeout().toNanos(), MIN_SAMPLE_TIMEOUT_NS);
    OptionalLong stuck = workers.stuckSample(nowNs, limitNs);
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
    if (workers.stop(STOP_PATIENCE)) {
      pool.close();
      source.close();
    }
  }
}
