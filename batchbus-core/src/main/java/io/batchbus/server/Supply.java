package io.batchbus.server;

import io.batchbus.planner.Action;
import io.batchbus.planner.Capacity;
import io.batchbus.planner.Plan;
import io.batchbus.protocol.Connection;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.Outline;
import io.batchbus.protocol.ProtocolException;
import java.util.List;

/** A pool, and whatever fills its blocks. Only the server's thread calls it. */
sealed interface Supply extends Capacity, AutoCloseable permits PipelineSupply, ProducerSupply {
  /** The most bytes that are kept for replay. */
  long MAX_REPLAY_BYTES = 256 << 20;

  /** What has happened since the last {@link #poll}. */
  sealed interface Event {}

  /** A block is ready. {@code last} marks the empty one that ends a sequential pass. */
  record Prepared(int block, long offset, int rows, boolean last) implements Event {}

  /** A sample is bad. Comes once for it, and before the block that lacks it. */
  record Skipped(String warning, Frame.Skipped frame) implements Event {}

  /** The producer has ended the stream on purpose. */
  record Ended(String reason) implements Event {}

  Plan plan();

  /** Queues what a new consumer needs: the welcome, the pool, and the warnings so far. */
  void welcome(Connection connection);

  Outline outline();

  long skipped();

  long reservedBytes();

  void submit(Action.Prepare order);

  /** Returns the news. Throws if the stream must fail. */
  List<Event> poll(long nowNs);

  default void handle(Session session, Frame.FromProducer request) {
    throw new ProtocolException("this stream has no use for a producer");
  }

  default void lost(Session session) {}

  /** Returns whether a frozen process is keeping consumers waiting. */
  default boolean isFrozen(long nowNs) {
    return false;
  }

  @Override
  void close();
}
