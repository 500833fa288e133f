package io.batchbus.planner.lockstep;

import io.batchbus.planner.lease.ConsumerLeases;
import io.batchbus.planner.plan.Plan;
import java.util.List;

/**
 * A consumer's place in the lockstep order. That order is one endless row of blocks, pass after
 * pass over the data, and a <i>position</i> counts along it. An epoch is one pass; a consumer that
 * starts in the middle of a pass wraps round to that pass's beginning.
 */
final class LockstepMember {
  static final long NEVER = Long.MAX_VALUE;

  enum State {
    /** Attached, but it has not asked for a batch yet. */
    NEW,
    /** It asked out of step with the others, and waits until they reach its pass. */
    QUEUED,
    /** It moves with the others. */
    MEMBER
  }

  final ConsumerLeases leases;
  private final Plan plan;
  State state = State.NEW;
  long pass;

  /** Since when it has had nothing to take. */
  long waitingSinceNs = NEVER;

  /** Since when it has been its turn, with no block free. */
  long starvedSinceNs = NEVER;

  private long firstBlock;
  private long leasedBlocks;

  LockstepMember(ConsumerLeases leases, Plan plan) {
    this.leases = leases;
    this.plan = plan;
  }

  /** Makes its next epoch start at that position. */
  void startAt(long position) {
    pass = position / plan.blocksPerPass();
    firstBlock = position % plan.blocksPerPass();
    leasedBlocks = 0;

    waitingSinceNs = NEVER;
    starvedSinceNs = NEVER;
  }

  void lease(int block, List<Long> samples) {
    leases.lease(block, samples);
    advance();
  }

  /** Moves past the next block. Without a lease on it, its buffer must be empty. */
  void advance() {
    leasedBlocks++;
    state = State.MEMBER;
    waitingSinceNs = NEVER;
    starvedSinceNs = NEVER;
  }

  boolean wantsBlocks() {
    return leases.reading && leases.owed > 0;
  }

  boolean needsBlock() {
    return wantsBlocks() && leases.ahead() == 0;
  }

  /** Returns whether it is the stream, not the consumer, that has to move next. */
  boolean isWaiting() {
    return leases.offered.isEmpty() && (wantsBlocks() || !leases.pending.isEmpty());
  }

  /** Returns the position of the first block that it has not taken. */
  long position() {
    return after(leasedBlocks - leases.ahead());
  }

  /** Returns the position of the first block that it has no lease on. */
  long nextLease() {
    return after(leasedBlocks);
  }

  private long after(long blocks) {
    long perPass = plan.blocksPerPass();
    return pass * perPass + (blocks == perPass ? perPass : (firstBlock + blocks) % perPass);
  }
}
