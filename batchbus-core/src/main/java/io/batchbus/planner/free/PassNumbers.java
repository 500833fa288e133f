package io.batchbus.planner.free;

import io.batchbus.planner.lease.ConsumerLeases;

/**
 * Numbers the free pace's blocks for augmentation. A consumer that has been alone since its epoch
 * began gets one number for all of it, as in lockstep. Otherwise each block has a new one, so that
 * no sample is prepared twice alike.
 */
final class PassNumbers {
  private int consumers;
  private long firstUnused;
  private long ofLoneEpoch = -1;

  void rewind(long pass) {
    firstUnused = pass;
  }

  void attach() {
    consumers++;
    ofLoneEpoch = -1;
  }

  void leave() {
    consumers--;
  }

  /** Returns the number of the epoch's first new block. */
  long begin(ConsumerLeases leases) {
    firstUnused = Math.max(firstUnused, leases.leastPass);
    ofLoneEpoch = consumers == 1 ? firstUnused : -1;
    return firstUnused;
  }

  long next() {
    long pass = ofLoneEpoch >= 0 ? ofLoneEpoch : firstUnused;
    firstUnused = pass + 1;
    return pass;
  }
}
