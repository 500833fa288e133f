package io.batchbus.planner.lockstep;

import io.batchbus.planner.lease.BlockTable;
import io.batchbus.planner.lease.ConsumerLeases;
import io.batchbus.planner.lease.Pace;
import io.batchbus.planner.lockstep.LockstepPosition.Standing;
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
 * slowest consumer of its {@link Cohort}. A newcomer seated at the start of the current pass halts
 * the others until it has caught up, which is the replay. One seated at the start of the next pass
 * waits for them. A block's content depends only on the seed and its position (see {@link
 * LockstepPosition}), so whatever is no longer in memory can be prepared again, to the same bytes.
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
  private final Map<ConsumerLeases, LockstepPosition> seats = new HashMap<>();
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
    LockstepPosition seat = new LockstepPosition(leases, plan);
    seats.put(leases, seat);
    Optional<Cohort> lead = lead();
    if (lead.isEmpty()) {
      seat.startAt(Math.max(firstUnusedPass, leases.firstNewPass) * perPass);
      cohorts.add(Cohort.of(plan, List.of(seat)));
    } else {
      long front = lead.get().front();
      long pass = front / perPass + (inWindow(front) ? 0 : 1);
      seat.startAt(Math.max(pass, leases.firstNewPass) * perPass);
      lead.get().seats.add(seat);
    }
  }

  @Override
  public void rewind(long pass) {
    firstUnusedPass = pass;
  }

  @Override
  public void begin(ConsumerLeases leases) {
    if (!seats.containsKey(leases)) {
      attach(leases); // It took too long to start, and lost its seat.
    }
    LockstepPosition seat = seatOf(leases);
    if (seat.pass
        < leases.leastPass) { // It resumes, and has had the passes that the others are in.
      unseat(seat);
      seat.startAt(leases.leastPass * perPass);
      cohorts.add(Cohort.of(plan, List.of(seat)));
    }
    Cohort cohort = cohortOf(seat);
    boolean first = seat.standing == Standing.NEW;
    if (first) {
      seat.standing = Standing.QUEUED;
    }
    if (leases.joinsNow
        && seat.standing == Standing.QUEUED
        && seat.position() >= cohort.horizon()) {
      startNow(seat, cohort, first && leases.firstNewPass == 0 && leases.leastPass == 0);
      return;
    }
    if (seat.standing == Standing.MEMBER) {
      regroup(seat);
    }
  }

  /** At equal speeds, cohorts would never meet. The start of an epoch brings them together. */
  private void regroup(LockstepPosition seat) {
    Cohort lead = lead().orElse(cohortOf(seat));
    long leadPass = lead.front() / perPass;
    if (plan.passes() == Plan.Passes.IDENTICAL && seat.pass < leadPass) {
      seat.startAt(leadPass * perPass); // Nobody can tell which pass it reads.
    }
    if (seat.pass == leadPass && inWindow(lead.front()) && !lead.seats.contains(seat)) {
      unseat(seat);
      lead.seats.add(seat); // It is replayed the start, like any newcomer.
    }
    Cohort own = cohortOf(seat);
    for (Cohort other : cohorts) {
      if (!other.equals(own) && !other.isStalled() && other.front() <= seat.position()) {
        own.absorb(other); // It waits for them, for one more time-out at most.
      }
    }
    cohorts.removeIf(cohort -> cohort.seats.isEmpty());
  }

  private void startNow(LockstepPosition seat, Cohort cohort, boolean first) {
    if (first && plan.shuffled()) {
      seat.startAt(cohort.front());
    } else {
      // It may not wrap round: that would break the source's order, or repeat augmentations.
      unseat(seat);
      cohorts.add(Cohort.of(plan, List.of(seat)));
    }
    seat.standing = Standing.MEMBER;
  }

  @Override
  public void end(ConsumerLeases leases, boolean completed) {
    LockstepPosition seat = seatOf(leases);
    seat.startAt((seat.pass + 1) * perPass);
    leases.firstNewPass = seat.pass;
    seat.standing = completed ? Standing.MEMBER : Standing.QUEUED;
  }

  @Override
  public void leave(ConsumerLeases leases) {
    LockstepPosition seat = seats.remove(leases);
    if (seat != null) {
      unseat(seat);
    }
  }

  @Override
  public void schedule(long nowNs, List<Action> actions) {
    for (Cohort cohort : List.copyOf(cohorts)) {
      endStalls(cohort, nowNs, actions);
    }
    mergeCohorts();
    for (Cohort cohort : cohorts) {
      feed(cohort, nowNs, actions);
    }
  }

  private void feed(Cohort cohort, long nowNs, List<Action> actions) {
    int reach = cohort.reach();
    long horizon = cohort.horizon();
    // A block each in turn, so that everybody leases a block before the next one is picked.
    for (boolean leased = true; leased; ) {
      leased = false;
      for (LockstepPosition seat : cohort.seats) {
        if (seat.wantsBlocks() && seat.leases.ahead() < reach && seat.nextLease() < horizon) {
          leased |= leaseNext(seat, actions);
        }
      }
    }
    for (LockstepPosition seat : cohort.seats) {
      boolean starved = seat.isHungry() && seat.nextLease() < horizon;
      seat.hungrySinceNs =
          seat.isHungry() ? Math.min(seat.hungrySinceNs, nowNs) : LockstepPosition.NEVER;
      seat.starvedSinceNs = starved ? Math.min(seat.starvedSinceNs, nowNs) : LockstepPosition.NEVER;
      if (nowNs - seat.starvedSinceNs >= plan.stallTimeoutNs()) {
        actions.add(new Action.Starved(seat.leases.id));
      }
    }
  }

  private boolean leaseNext(LockstepPosition seat, List<Action> actions) {
    long position = seat.nextLease();
    long start = position % perPass * plan.rowsPerBlock();
    long end = Math.min(plan.samples(), start + plan.rowsPerBlock());
    LongStream order = LongStream.range(start, end);
    if (plan.shuffled()) {
      order = order.map(orderOf(seat.pass)::sampleAt);
    }
    List<Long> samples = order.boxed().toList();
    List<Long> wanted = seat.leases.wantedOf(samples);
    if (wanted.isEmpty()) {
      if (seat.leases.ahead() > 0) {
        return false;
      }
      seat.advance();
      actions.add(new Action.Continue());
      return true;
    }
    if (!blockAt.containsKey(position) && !prepare(position, samples, actions)) {
      return false;
    }
    int block = Objects.requireNonNull(blockAt.get(position));
    blocks.lease(block);
    seat.lease(block, wanted);
    firstUnusedPass = Math.max(firstUnusedPass, seat.pass + 1);
    return true;
  }

  private WindowedShuffle orderOf(long pass) {
    if (!orders.containsKey(pass)) {
      orders.keySet().retainAll(seats.values().stream().map(seat -> seat.pass).toList());
    }
    return orders.computeIfAbsent(pass, _ -> new WindowedShuffle(plan, plan.samples(), pass));
  }

  private void foresee(long position, List<Action> actions) {
    WindowedShuffle order = orderOf(position / perPass);
    long start = position % perPass * plan.rowsPerBlock();
    int window = order.windowAt(start);
    if (start == 0 || order.windowAt(start - plan.rowsPerBlock()) != window) {
      order.foreseeAfter(window, actions);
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
      for (LockstepPosition seat : cohort.seats) {
        if ((position >= seat.nextLease() && position < seat.nextLease() + reach)
            || (replayable && seat.pass == position / perPass && inWindow(seat.position()))) {
          return true;
        }
      }
    }
    return false;
  }

  private void endStalls(Cohort cohort, long nowNs, List<Action> actions) {
    int reach = cohort.reach();
    long horizon = cohort.horizon();
    for (LockstepPosition waiter : List.copyOf(cohort.seats)) {
      if (!waiter.isHungry() || waiter.position() < horizon || !cohort.seats.contains(waiter)) {
        continue;
      }
      long waitedNs = Math.max(0, nowNs - waiter.hungrySinceNs);
      List<LockstepPosition> tooSlow = new ArrayList<>();
      for (LockstepPosition other : List.copyOf(cohort.seats)) {
        if (other.position() + reach <= waiter.position()
            && !dropIfIdle(other, waiter, waitedNs, nowNs, actions)
            && waiter.standing == Standing.MEMBER
            && waitedNs >= plan.stallTimeoutNs()) {
          tooSlow.add(other);
          actions.add(new Action.LeftBehind(other.leases.id, false));
        }
      }
      if (!tooSlow.isEmpty()) {
        cohort.seats.removeAll(tooSlow);
        cohorts.add(Cohort.of(plan, tooSlow));
      }
    }
  }

  /** Stops waiting for a consumer that holds another up and is not moving at all. */
  private boolean dropIfIdle(
      LockstepPosition seat, LockstepPosition waiter, long waitedNs, long nowNs, List<Action> out) {
    long timeoutNs = plan.stallTimeoutNs();
    long idleNs = nowNs - seat.leases.idleSinceNs;
    // A job's first validation does not wait for those who have done theirs and are training again.
    boolean away =
        !seat.leases.reading
            && (seat.leases.busyElsewhere
                || seat.standing == Standing.QUEUED
                || (plan.passes() == Plan.Passes.IDENTICAL && waiter.leases.firstNewPass == 0));
    if (seat.standing == Standing.NEW || away) {
      if (Math.min(waitedNs, idleNs) < Math.min(timeoutNs, WaitLimits.GRACE_NS)) {
        return false;
      }
      leave(seat.leases);
      return true;
    }
    boolean frozen = nowNs - seat.leases.lastHeardNs >= WaitLimits.FROZEN_AFTER_NS;
    // A member waits out the whole time-out: the other may be about to return from a validation.
    boolean idle =
        !seat.isWaiting()
            && idleNs >= timeoutNs
            && (waiter.standing == Standing.QUEUED || waitedNs >= timeoutNs);
    idle |=
        seat.leases.busyElsewhere
            && !seat.isWaiting()
            && Math.min(waitedNs, idleNs) >= WaitLimits.GRACE_NS;
    if (frozen || idle) {
      unseat(seat);
      cohorts.add(Cohort.stalled(plan, seat, nowNs));
      out.add(new Action.LeftBehind(seat.leases.id, frozen));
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
    cohorts.removeIf(cohort -> cohort.seats.isEmpty());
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

  private void unseat(LockstepPosition seat) {
    cohortOf(seat).seats.remove(seat);
    cohorts.removeIf(cohort -> cohort.seats.isEmpty());
  }

  private LockstepPosition seatOf(ConsumerLeases leases) {
    return Objects.requireNonNull(seats.get(leases));
  }

  private Cohort cohortOf(LockstepPosition seat) {
    return cohorts.stream().filter(cohort -> cohort.seats.contains(seat)).findAny().orElseThrow();
  }
}
