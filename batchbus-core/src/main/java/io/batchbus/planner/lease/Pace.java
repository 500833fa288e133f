package io.batchbus.planner.lease;

import io.batchbus.planner.plan.Action;
import java.util.List;

/**
 * The policy half of the planner: which samples go into the next block, and who gets it. It knows
 * what each consumer is still owed. Leases, offers and the reuse of blocks are not its concern.
 */
public interface Pace {
  void attach(ConsumerLeases leases);

  /** The next consumer starts at that pass. None is attached. */
  void rewind(long pass);

  void begin(ConsumerLeases leases);

  void end(ConsumerLeases leases, boolean completed);

  void leave(ConsumerLeases leases);

  /** A block is ready. {@code last} marks the empty one that ends a sequential pass. */
  default void prepared(int block, int rows, boolean last) {}

  /** The source has gained those samples. Epochs that begin from now on have them. */
  default void grow(int from, int to) {
    throw new UnsupportedOperationException("only the free pace grows");
  }

  /** That is the consumer's next batch. */
  default void request(ConsumerLeases leases, long pass, List<Long> batch) {
    throw new IllegalArgumentException("this stream takes no requests");
  }

  /** Adds leases to the consumers' {@code pending}, and the work for them to {@code actions}. */
  void schedule(long nowNs, List<Action> actions);
}
