package io.batchbus.planner.lockstep;

import io.batchbus.planner.plan.Plan;
import java.util.ArrayList;
import java.util.List;

/** Consumers that wait for each other. There is one, unless somebody was left behind. */
final class Cohort {
  final List<LockstepPosition> seats = new ArrayList<>();

  /** When its only consumer was found idle. Nobody joins it until that one has moved again. */
  private final long stalledAtNs;

  private final Plan plan;

  private Cohort(Plan plan, List<LockstepPosition> seats, long stalledAtNs) {
    this.plan = plan;
    this.seats.addAll(seats);
    this.stalledAtNs = stalledAtNs;
  }

  static Cohort of(Plan plan, List<LockstepPosition> seats) {
    return new Cohort(plan, seats, -1);
  }

  static Cohort stalled(Plan plan, LockstepPosition seat, long nowNs) {
    return new Cohort(plan, List.of(seat), nowNs);
  }

  void absorb(Cohort other) {
    seats.addAll(other.seats);
    other.seats.clear();
  }

  boolean isStalled() {
    for (LockstepPosition seat : seats) {
      if (seat.leases.lastMovedNs > stalledAtNs) {
        return false;
      }
    }
    return true;
  }

  /** Returns how many blocks its consumers may drift apart. The largest batch decides. */
  int reach() {
    int batchSize = 1;
    for (LockstepPosition seat : seats) {
      batchSize = Math.max(batchSize, seat.leases.batchSize);
    }
    return plan.blocksAhead(batchSize);
  }

  /** Returns the position of its slowest consumer. */
  long rear() {
    long rear = Long.MAX_VALUE;
    for (LockstepPosition seat : seats) {
      rear = Math.min(rear, seat.position());
    }
    return rear;
  }

  /** Returns the position of its fastest member. */
  long front() {
    long front = rear();
    for (LockstepPosition seat : seats) {
      if (seat.standing == LockstepPosition.Standing.MEMBER) {
        front = Math.max(front, seat.position());
      }
    }
    return front;
  }

  /** Returns the first position that nobody in it may be given yet. */
  long horizon() {
    return rear() + reach();
  }
}
