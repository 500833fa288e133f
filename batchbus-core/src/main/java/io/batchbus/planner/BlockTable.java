package io.batchbus.planner;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.OptionalInt;
import java.util.function.LongPredicate;

/**
 * What each block holds, and how many leases it has.
 *
 * <p>Blocks are handed out round a ring, which grows only when all are in use. A consumer's next
 * block is therefore nearly always the neighbour of its last, and a batch that spans both needs no
 * new mapping. A block without leases keeps its content until its turn comes again.
 */
final class BlockTable {
  private static final long NOTHING = -1;

  /** Blocks that views can never pin, so that copying goes on if the pool cannot grow. */
  private static final int SPARE_BLOCKS = 2;

  private static final class Block {
    long content = NOTHING;
    int leases;
    boolean preparing;
    boolean viewable;
  }

  private final Plan plan;
  private final Capacity capacity;
  private final List<Block> blocks = new ArrayList<>();
  private final Map<Long, Integer> byContent = new HashMap<>();
  private int last = -1;
  private int viewableInUse;

  BlockTable(Plan plan, Capacity capacity) {
    this.plan = plan;
    this.capacity = capacity;
  }

  int replayBlocks() {
    return capacity.replayBlocks();
  }

  /** Returns the block that holds, or will hold, what the pace knows by this number. */
  OptionalInt find(long content) {
    Integer block = byContent.get(content);
    return block == null ? OptionalInt.empty() : OptionalInt.of(block);
  }

  /** Picks a block to prepare, whose content nobody will look for. */
  OptionalInt allocate() {
    return allocate(NOTHING, _ -> false);
  }

  /** Picks a block to prepare. Content that is still wanted goes only if the pool cannot grow. */
  OptionalInt allocate(long content, LongPredicate wanted) {
    int number = nextFree(old -> old == NOTHING || !wanted.test(old));
    if (number < 0 && blocks.size() < plan.maxBlocks() && capacity.reserve(blocks.size())) {
      number = blocks.size();
      blocks.add(new Block());
    }
    if (number < 0) {
      number = nextFree(_ -> true);
    }
    if (number < 0) {
      return OptionalInt.empty();
    }
    Block block = blocks.get(number);
    byContent.remove(block.content);
    byContent.put(content, number);
    block.content = content;
    block.preparing = true;
    last = number;
    return OptionalInt.of(number);
  }

  private int nextFree(LongPredicate replaceable) {
    for (int step = 1; step <= blocks.size(); step++) {
      int number = (last + step) % blocks.size();
      Block block = blocks.get(number);
      if (block.leases == 0
          && !block.preparing
          && replaceable.test(block.content)
          && capacity.reserve(number)) {
        return number;
      }
    }
    return -1;
  }

  void lease(int number) {
    Block block = blocks.get(number);
    if (block.leases++ == 0) {
      block.viewable =
          viewableInUse < plan.maxViewableBlocks()
              && capacity.reserve(viewableInUse + SPARE_BLOCKS);
      viewableInUse += block.viewable ? 1 : 0;
    }
  }

  void release(int number) {
    Block block = blocks.get(number);
    if (--block.leases == 0 && block.viewable) {
      viewableInUse--;
    }
  }

  void prepared(int number) {
    blocks.get(number).preparing = false;
  }

  boolean isPreparing(int number) {
    return blocks.get(number).preparing;
  }

  boolean isViewable(int number) {
    return blocks.get(number).viewable;
  }
}
