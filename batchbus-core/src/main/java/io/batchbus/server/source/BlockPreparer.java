package io.batchbus.server.source;

import io.batchbus.planner.plan.Action;
import java.util.List;

/**
 * Takes the planner's orders for blocks, and reports when they are ready. A {@link BlockSource}
 * does the work, and other preparers may stand in front of it. Only the server's thread calls it.
 */
public interface BlockPreparer {
  void submit(Action.Prepare order);

  /** The pieces that start with these samples will be ordered soon. */
  default void foresee(List<Long> samples) {}

  /** Starts to look for new samples, and returns the number that its event will have. */
  default long rescan() {
    return 0;
  }

  /** Returns what has happened since the last call. Throws if the stream must fail. */
  List<SourceEvent> poll(long nowNs);
}
