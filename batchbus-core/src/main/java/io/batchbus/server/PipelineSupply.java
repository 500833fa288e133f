package io.batchbus.server;

import io.batchbus.BatchbusException;
import io.batchbus.linux.FreeMemory;
import io.batchbus.planner.Action;
import io.batchbus.planner.Plan;
import io.batchbus.protocol.Connection;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.Outline;
import io.batchbus.protocol.PoolLayout;
import io.batchbus.source.IndexedSource;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalLong;

/** Blocks of equal rows, which the server's own threads prepare from an indexed source. */
final class PipelineSupply implements Supply {
  private static final long MIN_SAMPLE_TIMEOUT_NS = Duration.ofSeconds(20).toNanos();
  private static final Duration STOP_PATIENCE = Duration.ofSeconds(2);

  private final IndexedSource source;
  private final StreamSettings settings;
  private final int threads;
  private final BlockPool pool;
  private final Workers workers;
  private final SkippedSamples skipped;

  PipelineSupply(String name, Pipeline pipeline, StreamSettings settings, Runnable wakeServer) {
    this.settings = settings;
    source = pipeline.source();
    threads = pipeline.threads();
    pool = new BlockPool(name, source.fields(), settings.memoryBytes(), FreeMemory::bytes);
    skipped = new SkippedSamples(source, pipeline.maxSkipped());
    workers = new Workers(source, pool, settings.seed(), wakeServer);
    workers.start(threads);
  }

  @Override
  public Plan plan() {
    PoolLayout layout = pool.layout();
    Plan.Passes inOrder = source.augments() ? Plan.Passes.ORDERED : Plan.Passes.IDENTICAL;
    return settings.plan(
        source.size(),
        layout.rowsPerBlock(),
        settings.shuffled() ? Plan.Passes.SHUFFLED : inOrder,
        layout.blocks(),
        Math.ceilDiv(threads, layout.rowsPerBlock()) + 1);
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
  public void welcome(Connection connection) {
    PoolLayout layout = pool.layout();
    connection.queue(
        new Frame.Welcome(outline(), skipped(), layout.fileBytes(), layout, settings.shown()),
        pool.readOnly());
    skipped.named().forEach(connection::queue);
  }

  @Override
  public Outline outline() {
    return new Outline(
        false, settings.shuffled(), true, OptionalLong.of(source.size()), OptionalLong.empty(), 1);
  }

  @Override
  public long skipped() {
    return skipped.count();
  }

  @Override
  public long reservedBytes() {
    return pool.reservedBytes();
  }

  @Override
  public void submit(Action.Prepare order) {
    workers.submit(order);
  }

  @Override
  public List<Event> poll(long nowNs) {
    checkWorkers(nowNs);
    List<Event> events = new ArrayList<>();
    for (Workers.Outcome outcome; (outcome = workers.nextOutcome()) != null; ) {
      events.add(
          switch (outcome) {
            case Workers.Outcome.Prepared(int block, int rows) ->
                new Prepared(block, 0, rows, false);
            case Workers.Outcome.Bad(long sample, String reason) ->
                new Skipped(skipped.add(sample, reason), skipped.latest());
            case Workers.Outcome.Crashed(Throwable cause) ->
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
    }
  }
}
