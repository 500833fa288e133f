package io.batchbus.planner.plan;

/** How many blocks the pool has memory for. The answers change as blocks and free memory do. */
public interface Capacity {
  /** Returns whether the blocks up to that number have memory, or can get it. */
  boolean reserve(int block);

  /** Returns the most blocks that are kept for replay. */
  int replayBlocks();
}
