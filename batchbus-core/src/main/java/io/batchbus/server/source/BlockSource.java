package io.batchbus.server.source;

import io.batchbus.planner.plan.Plan;
import io.batchbus.protocol.Frame;
import io.batchbus.server.pool.Pool;
import java.util.List;

/** Fills the blocks of a pool: the built-in pipeline, or a user's loader. */
public sealed interface BlockSource extends BlockPreparer, AutoCloseable
    permits PipelineBlockSource, ProducerBlockSource {
  Plan plan();

  Pool pool();

  SourceSamples samples();

  /** Comes when all recipes have had their orders of one step. */
  default void startOrders() {}

  /** Returns how many threads or processes prepare. */
  int threads();

  default List<Frame.Counter> counters() {
    return List.of();
  }

  @Override
  void close();
}
