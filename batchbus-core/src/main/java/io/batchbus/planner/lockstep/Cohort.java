package io.batchbus.planner.lockstep;

import io.batchbus.planner.plan.Plan;
import java.util.ArrayList;
import java.util.List;

/** Consumers that wait for each other. There is one, unless somebody was left behind. */
final class Cohort {
  final List<LockstepMember> members = new ArrayList<>();

  /** When its only consumer was found idle. Nobody joins it until that one has moved again. */
  private final long stalledAtNs;

  private final Plan plan;

  private Cohort(Plan plan, List<LockstepMember> members, long stalledAtNs) {
    this.plan = plan;
    this.members.addAll(members);
    this.stalledAtNs = stalledAtNs;
  }

  static Cohort of(Plan plan, List<LockstepMember> members) {
    return new Cohort(plan, members, -1);
  }

  static Cohort stalled(Plan plan, LockstepMember member, long nowNs) {
    return new Cohort(plan, List.of(member), nowNs);
  }

  void absorb(Cohort other) {
    members.addAll(other.members);
    other.members.clear();
  }

  boolean isStalled() {
    for (LockstepMember member : members) {
      if (member.leases.lastMovedNs > stalledAtNs) {
        return false;
      }
    }
    return true;
  }

  /** Returns how many blocks its consumers may drift apart. The largest batch decides. */
  int reach() {
    int batchSize = 1;
    for (LockstepMember member : members) {
      batchSize = Math.max(batchSize, member.leases.batchSize);
    }
    return plan.blocksAhead(batchSize);
  }

  /** Returns the position of its slowest consumer. */
  long rear() {
    long rear = Long.MAX_VALUE;
    for (LockstepMember member : members) {
      rear = Math.min(rear, member.position());
    }
    return rear;
  }

  /** Returns the position of its fastest member. */
  long front() {
    long front = rear();
    for (LockstepMember member : members) {
      if (member.state == LockstepMember.State.MEMBER) {
        front = Math.max(front, member.position());
      }
    }
    return front;
  }

  /** Returns the first position that nobody in it may be given yet. */
  long horizon() {
    return rear() + reach();
  }
}
