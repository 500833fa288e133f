package io.batchbus.planner.free;

import io.batchbus.planner.lease.ConsumerLeases;
import io.batchbus.planner.plan.Action;
import java.util.List;
import java.util.Optional;

/** What the free pace gives out: blocks that are in memory already, or else new ones. */
sealed interface BlockSelector
    permits DrawSelector, ShuffledSelector, InOrderSelector, FixedOrderSelector, RequestSelector {
  /** The most blocks that are kept for consumers who have not reached them. */
  int MAX_KEPT_BLOCKS = 1024;

  /** Some samples of a block. See {@link ConsumerLeases.Lease} for the marks. */
  record Share(int block, List<Long> samples, List<Integer> marks) {
    Share(int block, List<Long> samples) {
      this(block, samples, List.of());
    }
  }

  void attach(ConsumerLeases leases);

  /** The next consumer starts at that pass, and gets no block from before. None is attached. */
  default void rewind(long pass) {}

  void begin(ConsumerLeases leases);

  /** From now on it is owed its next epoch. */
  void end(ConsumerLeases leases);

  void leave(ConsumerLeases leases);

  void grow(int from, int to);

  /** Tells a {@link BlockPicker} whether some consumer has yet to get that block. */
  default boolean awaits(int block) {
    return false;
  }

  /** That block gets other content. */
  default void forget(int block) {}

  default void request(ConsumerLeases leases, long pass, List<Long> batch) {
    throw new IllegalArgumentException("this stream takes no requests");
  }

  /** Returns whether it must wait for another consumer, or has yet to say what it wants. */
  default boolean holdsBack(ConsumerLeases leases, long nowNs) {
    return false;
  }

  /** Returns more of what it is owed; nothing if no block is free, or the search must go on. */
  Optional<Share> next(ConsumerLeases leases, List<Action> actions);
}
