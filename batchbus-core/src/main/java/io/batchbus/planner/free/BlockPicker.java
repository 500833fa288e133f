package io.batchbus.planner.free;

import io.batchbus.planner.lease.BlockTable;
import java.util.LinkedHashSet;
import java.util.OptionalInt;
import java.util.Set;

/** Finds a block to prepare, for selectors that keep their blocks in one table. */
final class BlockPicker {
  final Set<BlockSelector> selectors = new LinkedHashSet<>();
  private final BlockTable blocks;

  BlockPicker(BlockTable blocks) {
    this.blocks = blocks;
  }

  OptionalInt pick() {
    OptionalInt block = blocks.pick(this::isAwaited);
    block.ifPresent(number -> selectors.forEach(selector -> selector.forget(number)));
    return block;
  }

  private boolean isAwaited(int block) {
    for (BlockSelector selector : selectors) {
      if (selector.awaits(block)) {
        return true;
      }
    }
    return false;
  }
}
