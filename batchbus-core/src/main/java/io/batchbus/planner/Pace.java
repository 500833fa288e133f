package io.batchbus.planner;

import java.util.List;

/**
 * The policy half of the planner: which samples go into the next block, and who gets it. It knows
 * what each consumer is still owed. Leases, offers and the reuse of blocks are not its concern.
 */
sealed interface Pace permits FreePace, Lockstep, Procession {
  void attach(Account account);

  /** The next consumer starts at that pass. None is attached. */
  void rewind(long pass);

  void begin(Account account);

  void end(Account account, boolean completed);

  void leave(Account account);

  /** A block is ready. {@code last} marks the empty one that ends a sequential pass. */
  default void prepared(int block, int rows, boolean last) {}

  /** The source has gained those samples. Epochs that begin from now on have them. */
  default void grow(int from, int to) {
    throw new UnsupportedOperationException("only the free pace grows");
  }

  /** That is the consumer's next batch. */
  default void request(Account account, long pass, List<Long> batch) {
    throw new IllegalArgumentException("this stream takes no requests");
  }

  /** Adds leases to the accounts' {@code pending}, and the work for them to {@code actions}. */
  void schedule(long nowNs, List<Action> actions);
}
