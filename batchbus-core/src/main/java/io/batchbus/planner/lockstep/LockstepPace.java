package io.batchbus.planner.lockstep;

import io.batchbus.planner.lease.BlockTable;
import io.batchbus.planner.lease.ConsumerLeases;
import io.batchbus.planner.lease.Pace;
import io.batchbus.planner.lockstep.LockstepMember.State;
import io.batchbus.planner.order.WindowedShuffle;
import io.batchbus.planner.plan.Action;
import io.batchbus.planner.plan.Plan;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.stream.LongStream;

/**
 * The pace of the TensorSocket paper: everybody reads the same blocks in the same order.
 *
 * <p>One rule yields the paper's behaviours: nobody gets a block more than a buffer past the
 * slowest consumer of its {@link Cohort}. A newcomer joined at the start of the current pass halts
 * the others until it has caught up, which is the replay. One joined at the start of the next pass
 * waits for them. A block's content depends only on the seed and its position (see {@link
 * LockstepMember}), so whatever is no longer in memory can be prepared again, to the same bytes.
 *
 * <p>That is also how a stall ends: the laggard moves to a cohort of its own and reads on from
 * where it was. Cohorts become one again when they meet, and the one in front waits for that at the
 * start of each epoch.
 */
public final class LockstepPace implements Pace {
  private final Plan plan;
  private final BlockTable blocks;
  private final long perPass;
  private final long windowBlocks;
  private final Map<ConsumerLeases, LockstepMember> members = new HashMap<>();
  private final List<Cohort> cohorts = new ArrayList<>();
  private final Map<Long, Integer> blockAt = new HashMap<>();
  private final Map<Integer, Long> positionOf = new HashMap<>();
  private final Map<Long, WindowedShuffle> orders = new HashMap<>();
  private long firstUnusedPass;

  public LockstepPace(Plan plan, BlockTable blocks) {
    this.plan = plan;
    this.blocks = blocks;
    perPass = plan.blocksPerPass();
    windowBlocks = (long) Math.ceil(plan.joinWindow() * perPass);
  }

  @Override
  public void attach(ConsumerLeases leases) {
    LockstepMember member = new LockstepMember(leases, plan);
    members.put(leases, member);
    Optional<Cohort> lead = lead();
    if (lead.isEmpty()) {
      member.startAt(Math.max(firstUnusedPass, leases.firstNewPass) * perPass);
      cohorts.add(Cohort.of(plan, List.of(member)));
    } else {
      long front = lead.get().front();
      long pass = front / perPass + (inWindow(front) ? 0 : 1);
      member.startAt(Math.max(pass, leases.firstNewPass) * perPass);
      lead.get().members.add(member);
    }
  }

  @Override
  public void rewind(long pass) {
    firstUnusedPass = pass;
  }

  @Override
  public void begin(ConsumerLeases leases) {
    if (!members.containsKey(leases)) {
      attach(leases); // It took too long to start, and lost its place.
    }
    LockstepMember member = memberOf(leases);
    if (member.pass
        < leases.leastPass) { // It resumes, and has had the passes that the others are in.
      removeFromPass(member);
      member.startAt(leases.leastPass * perPass);
      cohorts.add(Cohort.of(plan, List.of(member)));
    }
    Cohort cohort = cohortOf(member);
    boolean first = member.state == State.NEW;
    if (first) {
      member.state = State.QUEUED;
    }
    if (leases.joinsNow && member.state == State.QUEUED && member.position() >= cohort.horizon()) {
      startNow(member, cohort, first && leases.firstNewPass == 0 && leases.leastPass == 0);
      return;
    }
    if (member.state == State.MEMBER) {
      regroup(member);
    }
  }

  /** At equal speeds, cohorts would never meet. The start of an epoch brings them together. */
  private void regroup(LockstepMember member) {
    Cohort lead = lead().orElse(cohortOf(member));
    long leadPass = lead.front() / perPass;
    if (plan.passes() == Plan.Passes.IDENTICAL && member.pass < leadPass) {
      member.startAt(leadPass * perPass); // Nobody can tell which pass it reads.
    }
    if (member.pass == leadPass && inWindow(lead.front()) && !lead.members.contains(member)) {
      removeFromPass(member);
      lead.members.add(member); // It is replayed the start, like any newcomer.
    }
    Cohort own = cohortOf(member);
    for (Cohort other : cohorts) {
      if (!other.equals(own) && !other.isStalled() && other.front() <= member.position()) {
        own.absorb(other); // It waits for them, for one more time-out at most.
      }
    }
    cohorts.removeIf(cohort -> cohort.members.isEmpty());
  }

  private void startNow(LockstepMember member, Cohort cohort, boolean first) {
    if (first && plan.shuffled()) {
      member.startAt(cohort.front());
    } else {
      // It may not wrap round: that would break the source's order, or repeat augmentations.
      removeFromPass(member);
      cohorts.add(Cohort.of(plan, List.of(member)));
    }
    member.state = State.MEMBER;
  }

  @Override
  public void end(ConsumerLeases leases, boolean completed) {
    LockstepMember member = memberOf(leases);
    member.startAt((member.pass + 1) * perPass);
    leases.firstNewPass = member.pass;
    member.state = completed ? State.MEMBER : State.QUEUED;
  }

  @Override
  public void leave(ConsumerLeases leases) {
    LockstepMember member = members.remove(leases);
    if (member != null) {
      removeFromPass(member);
    }
  }

  @Override
  public void schedule(long nowNs, List<Action> actions) {
    for (Cohort cohort : List.copyOf(cohorts)) {
      endStalls(cohort, nowNs, actions);
    }
    mergeCohorts();
    for (Cohort cohort : cohorts) {
      serve(cohort, nowNs, actions);
    }
  }

  private void serve(Cohort cohort, long nowNs, List<Action> actions) {
    int reach = cohort.reach();
    long horizon = cohort.horizon();
    // A block each in turn, so that everybody leases a block before the next one is picked.
    for (boolean leased = true; leased; ) {
      leased = false;
      for (LockstepMember member : cohort.members) {
        if (member.wantsBlocks() && member.leases.ahead() < reach && member.nextLease() < horizon) {
          leased |= leaseNext(member, actions);
        }
      }
    }
    for (LockstepMember member : cohort.members) {
      boolean starved = member.needsBlock() && member.nextLease() < horizon;
      member.waitingSinceNs =
          member.needsBlock() ? Math.min(member.waitingSinceNs, nowNs) : LockstepMember.NEVER;
      member.starvedSinceNs =
          starved ? Math.min(member.starvedSinceNs, nowNs) : LockstepMember.NEVER;
      if (nowNs - member.starvedSinceNs >= plan.stallTimeoutNs()) {
        actions.add(new Action.Starved(member.leases.id));
      }
    }
  }

  private boolean leaseNext(LockstepMember member, List<Action> actions) {
    long position = member.nextLease();
    long start = position % perPass * plan.rowsPerBlock();
    long end = Math.min(plan.samples(), start + plan.rowsPerBlock());
    LongStream order = LongStream.range(start, end);
    if (plan.shuffled()) {
      order = order.map(orderOf(member.pass)::sampleAt);
    }
    List<Long> samples = order.boxed().toList();
    List<Long> wanted = member.leases.wantedOf(samples);
    if (wanted.isEmpty()) {
      if (member.leases.ahead() > 0) {
        return false;
      }
      member.advance();
      actions.add(new Action.Continue());
      return true;
    }
    if (!blockAt.containsKey(position) && !prepare(position, samples, actions)) {
      return false;
    }
    int block = Objects.requireNonNull(blockAt.get(position));
    blocks.lease(block);
    member.lease(block, wanted);
    firstUnusedPass = Math.max(firstUnusedPass, member.pass + 1);
    return true;
  }

  private WindowedShuffle orderOf(long pass) {
    if (!orders.containsKey(pass)) {
      orders.keySet().retainAll(members.values().stream().map(member -> member.pass).toList());
    }
    return orders.computeIfAbsent(
        pass, _ -> new WindowedShuffle(plan.pieces(), plan.samples(), plan.seed(), pass));
  }

  private void foresee(long position, List<Action> actions) {
    WindowedShuffle order = orderOf(position / perPass);
    long start = position % perPass * plan.rowsPerBlock();
    int window = order.windowAt(start);
    if (start == 0 || order.windowAt(start - plan.rowsPerBlock()) != window) {
      order.piecesAfter(window).map(Action.Foresee::new).ifPresent(actions::add);
    }
  }

  private boolean prepare(long position, List<Long> samples, List<Action> actions) {
    OptionalInt picked = blocks.pick(block -> isWanted(positionOf.getOrDefault(block, -1L)));
    picked.ifPresent(
        block -> {
          blockAt.remove(positionOf.put(block, position));
          blockAt.put(position, block);
          blocks.prepare(block);
          actions.add(new Action.Prepare(block, position / perPass, samples));
          if (plan.shuffled()) {
            foresee(position, actions);
          }
        });
    return picked.isPresent();
  }

  /** Returns whether somebody will soon ask for that block, or a newcomer may be replayed it. */
  private boolean isWanted(long position) {
    boolean replayable = inWindow(position) && position % perPass < blocks.replayBlocks();
    for (Cohort cohort : cohorts) {
      if (cohort.isStalled()) {
        continue;
      }
      int reach = cohort.reach();
      for (LockstepMember member : cohort.members) {
        if ((position >= member.nextLease() && position < member.nextLease() + reach)
            || (replayable && member.pass == position / perPass && inWindow(member.position()))) {
          return true;
        }
      }
    }
    return false;
  }

  private void endStalls(Cohort cohort, long nowNs, List<Action> actions) {
    int reach = cohort.reach();
    long horizon = cohort.horizon();
    for (LockstepMember waiter : List.copyOf(cohort.members)) {
      if (!waiter.needsBlock() || waiter.position() < horizon || !cohort.members.contains(waiter)) {
        continue;
      }
      long waitedNs = Math.max(0, nowNs - waiter.waitingSinceNs);
      List<LockstepMember> tooSlow = new ArrayList<>();
      for (LockstepMember other : List.copyOf(cohort.members)) {
        if (other.position() + reach <= waiter.position()
            && !dropIfIdle(other, waiter, waitedNs, nowNs, actions)
            && waiter.state == State.MEMBER
            && waitedNs >= plan.stallTimeoutNs()) {
          tooSlow.add(other);
          actions.add(new Action.LeftBehind(other.leases.id, false));
        }
      }
      if (!tooSlow.isEmpty()) {
        cohort.members.removeAll(tooSlow);
        cohorts.add(Cohort.of(plan, tooSlow));
      }
    }
  }

  /** Stops waiting for a consumer that holds another up and is not moving at all. */
  private boolean dropIfIdle(
      LockstepMember member, LockstepMember waiter, long waitedNs, long nowNs, List<Action> out) {
    long timeoutNs = plan.stallTimeoutNs();
    long idleNs = nowNs - member.leases.idleSinceNs;
    // A job's first validation does not wait for those who have done theirs and are training again.
    boolean away =
        !member.leases.reading
            && (member.leases.busyElsewhere
                || member.state == State.QUEUED
                || (plan.passes() == Plan.Passes.IDENTICAL && waiter.leases.firstNewPass == 0));
    if (member.state == State.NEW || away) {
      if (Math.min(waitedNs, idleNs) < Math.min(timeoutNs, WaitLimits.GRACE_NS)) {
        return false;
      }
      leave(member.leases);
      return true;
    }
    boolean frozen = nowNs - member.leases.lastHeardNs >= WaitLimits.FROZEN_AFTER_NS;
    // A member waits out the whole time-out: the other may be about to return from a validation.
    boolean idle =
        !member.isWaiting()
            && idleNs >= timeoutNs
            && (waiter.state == State.QUEUED || waitedNs >= timeoutNs);
    idle |=
        member.leases.busyElsewhere
            && !member.isWaiting()
            && Math.min(waitedNs, idleNs) >= WaitLimits.GRACE_NS;
    if (frozen || idle) {
      removeFromPass(member);
      cohorts.add(Cohort.stalled(plan, member, nowNs));
      out.add(new Action.LeftBehind(member.leases.id, frozen));
    }
    return frozen || idle;
  }

  private void mergeCohorts() {
    if (cohorts.size() < 2) {
      return;
    }
    cohorts.sort(Comparator.comparingLong(Cohort::rear));
    Cohort behind = null;
    for (Cohort cohort : cohorts) {
      if (cohort.isStalled()) {
        continue;
      }
      if (behind != null && cohort.front() < behind.horizon()) {
        behind.absorb(cohort);
      } else {
        behind = cohort;
      }
    }
    cohorts.removeIf(cohort -> cohort.members.isEmpty());
  }

  private boolean inWindow(long position) {
    return position % perPass <= windowBlocks;
  }

  /** Returns the moving cohort that is furthest ahead. */
  private Optional<Cohort> lead() {
    return cohorts.stream()
        .filter(cohort -> !cohort.isStalled())
        .max(Comparator.comparingLong(Cohort::front));
  }

  private void removeFromPass(LockstepMember member) {
    cohortOf(member).members.remove(member);
    cohorts.removeIf(cohort -> cohort.members.isEmpty());
  }

  private LockstepMember memberOf(ConsumerLeases leases) {
    return Objects.requireNonNull(members.get(leases));
  }

  private Cohort cohortOf(LockstepMember member) {
    return cohorts.stream()
        .filter(cohort -> cohort.members.contains(member))
        .findAny()
        .orElseThrow();
  }
}
