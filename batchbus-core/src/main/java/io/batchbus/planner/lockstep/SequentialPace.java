package io.batchbus.planner.lockstep;

import io.batchbus.planner.lease.BlockTable;
import io.batchbus.planner.lease.ConsumerLeases;
import io.batchbus.planner.lease.Pace;
import io.batchbus.planner.plan.Action;
import io.batchbus.planner.plan.Plan;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.OptionalInt;

/**
 * The pace of a sequential source, whose only operation is "the next batch".
 *
 * <p>It keeps the rule of {@link LockstepPace}: nothing is made more than a buffer ahead of the
 * slowest consumer in the pass. But a block cannot be made twice, so the pace holds a lease of its
 * own on each until everybody has one, and a consumer that stalls in the middle of a pass loses the
 * rest.
 *
 * <p>There is one pass at a time. It ends with an empty block, and the next starts when somebody
 * asks for it and nobody needs more of this one.
 */
public final class SequentialPace implements Pace {
  /** The join window of a source whose length is not known yet. */
  private static final int BLIND_WINDOW_BLOCKS = 64;

  private static final long NEVER = Long.MAX_VALUE;

  private static final class Place {
    final ConsumerLeases leases;

    /** Whether the current pass is kept for it, from the block {@code next}. */
    boolean joined;

    long next;

    /** Whether it has been given a part of the current pass. */
    boolean served;

    /** Whether its own epoch will get no more blocks. */
    boolean done;

    /** Whether the next pass keeps a place for it. */
    boolean expected = true;

    /** Whether it completed its last epoch, which earns it the whole time-out. */
    boolean regular;

    long waitingSinceNs = NEVER;

    Place(ConsumerLeases leases) {
      this.leases = leases;
    }

    boolean wantsBlocks() {
      return leases.reading && !done;
    }

    boolean isMidPass() {
      return joined && wantsBlocks();
    }

    long position() {
      return isMidPass() ? next - leases.ahead() : next;
    }
  }

  private final Plan plan;
  private final BlockTable blocks;
  private final Map<ConsumerLeases, Place> places = new LinkedHashMap<>();

  /** The blocks of this pass from {@code firstKept} on. */
  private final List<Integer> kept = new ArrayList<>();

  private long pass;
  private long nextPass;

  /** Whether the current pass, if there is one, is of no use to a newcomer. */
  private boolean isGivenUp = true;

  private long firstKept;
  private long front;
  private long blocksPerPass;
  private int rowsPerBlock = Integer.MAX_VALUE;
  private boolean preparing;
  private boolean ended;
  private long starvedSinceNs = NEVER;

  public SequentialPace(Plan plan, BlockTable blocks) {
    this.plan = plan;
    this.blocks = blocks;
    blocksPerPass = plan.blocksPerPass();
  }

  @Override
  public void attach(ConsumerLeases leases) {
    Place place = new Place(leases);
    places.put(leases, place);
    place.joined = isOpenToNewcomers();
  }

  @Override
  public void rewind(long pass) {
    nextPass = pass;
    isGivenUp = true;
  }

  @Override
  public void begin(ConsumerLeases leases) {
    Place place = placeOf(leases);
    place.expected = true;
    if (place.joined || place.served) {
      return;
    }
    if (isOpenToNewcomers() || (leases.joinsNow && !ended && isBeingRead())) {
      place.joined = true;
      place.next = firstKept;
    }
  }

  @Override
  public void end(ConsumerLeases leases, boolean completed) {
    Place place = placeOf(leases);
    place.joined &= place.done; // If it is done, it has joined the next pass.
    place.done = false;
    place.regular = completed;
    place.waitingSinceNs = NEVER;
  }

  @Override
  public void leave(ConsumerLeases leases) {
    places.remove(leases);
  }

  @Override
  public void prepared(int block, int rows, boolean last) {
    preparing = false;
    kept.add(block);
    ended = last;
    if (last) {
      blocksPerPass = made() - 1;
    } else {
      rowsPerBlock = Math.max(1, rows);
    }
  }

  @Override
  public void schedule(long nowNs, List<Action> actions) {
    int reach = reach();
    endStalls(reach, nowNs, actions);
    lease(reach, nowNs);
    startPassIfDue();
    if (!isOpenToNewcomers()) {
      forgetTaken();
    }
    boolean due = !ended && !preparing && isBeingRead() && made() < rear() + reach;
    starvedSinceNs = due && !order(actions) ? Math.min(starvedSinceNs, nowNs) : NEVER;
    if (nowNs - starvedSinceNs >= 2 * plan.stallTimeoutNs()) { // Laggards have gone by now.
      places.values().stream()
          .filter(place -> place.isMidPass() && place.leases.ahead() == 0)
          .forEach(place -> actions.add(new Action.Starved(place.leases.id)));
    }
  }

  private void lease(int reach, long nowNs) {
    for (Place place : places.values()) {
      ConsumerLeases leases = place.leases;
      while (place.isMidPass() && place.next < made() && leases.ahead() < reach) {
        int block = kept.get((int) (place.next++ - firstKept));
        place.served = true;
        place.done = ended && place.next == made();
        place.joined = !place.done;
        place.regular |= place.done; // It may validate before it asks for the end.
        blocks.lease(block);
        leases.pending.add(
            new ConsumerLeases.Lease(block, List.of(), List.of(), place.done ? 0 : 1));
      }
      if (place.served) {
        front = Math.max(front, place.position());
      }
      boolean waiting = place.wantsBlocks() && leases.ahead() == 0;
      place.waitingSinceNs = waiting ? Math.min(place.waitingSinceNs, nowNs) : NEVER;
    }
  }

  private void startPassIfDue() {
    boolean asked = places.values().stream().anyMatch(p -> p.wantsBlocks() && !p.joined);
    // Those who have not started lose nothing if an unfinished pass is given up.
    boolean needed = ended ? places.values().stream().anyMatch(p -> p.joined) : isBeingRead();
    if (!asked || needed || preparing) {
      return;
    }
    kept.forEach(blocks::release);
    kept.clear();
    pass = nextPass++;
    isGivenUp = false;
    firstKept = 0;
    front = 0;
    ended = false;
    for (Place place : places.values()) {
      place.joined = place.expected;
      place.served = false;
      place.next = 0;
      place.waitingSinceNs = NEVER;
    }
  }

  private boolean order(List<Action> actions) {
    OptionalInt block = blocks.pick(_ -> false);
    if (block.isEmpty()) {
      forgetTaken(); // The replay gives way.
      block = blocks.pick(_ -> false);
    }
    if (block.isPresent()) {
      blocks.prepare(block.getAsInt());
      blocks.lease(block.getAsInt());
      preparing = true;
      actions.add(new Action.Prepare(block.getAsInt(), pass, List.of(made())));
    }
    return block.isPresent();
  }

  private void forgetTaken() {
    long needed = made();
    for (Place place : places.values()) {
      needed = place.joined ? Math.min(needed, place.next) : needed;
    }
    List<Integer> taken = kept.subList(0, (int) (needed - firstKept));
    taken.forEach(blocks::release);
    taken.clear();
    firstKept = needed;
  }

  private void endStalls(int reach, long nowNs, List<Action> actions) {
    for (Place waiter : places.values()) {
      if (waiter.waitingSinceNs == NEVER || waiter.leases.ahead() > 0) {
        continue;
      }
      for (Place other : places.values()) {
        boolean holdsUp =
            !waiter.joined
                || other.position() + reach <= made()
                || (starvedSinceNs != NEVER && other.position() < made());
        if (other.joined && !other.equals(waiter) && holdsUp) {
          dropIfTooLate(other, waiter, nowNs, actions);
        }
      }
    }
  }

  private void dropIfTooLate(Place place, Place waiter, long nowNs, List<Action> actions) {
    long timeoutNs = plan.stallTimeoutNs();
    ConsumerLeases leases = place.leases;
    long waitedNs = nowNs - waiter.waitingSinceNs;
    long idleNs = Math.min(waitedNs, nowNs - leases.idleSinceNs);
    if (place.isMidPass()) {
      // One who only waits for the next pass is not held up by a consumer that is moving.
      boolean late = (waiter.joined ? waitedNs : idleNs) >= timeoutNs;
      boolean forgotten = leases.busyElsewhere && idleNs >= WaitLimits.FORGOTTEN_AFTER_NS;
      if (leases.ahead() > 0 && (late || forgotten)) {
        removeFromPass(place);
        place.done = true;
        actions.add(new Action.FellBehind(leases.id));
      }
    } else if (!place.regular || leases.busyElsewhere) {
      if (idleNs >= Math.min(timeoutNs, WaitLimits.GRACE_NS)) {
        removeFromPass(place);
      }
    } else if (nowNs - leases.lastHeardNs >= WaitLimits.FROZEN_AFTER_NS || waitedNs >= timeoutNs) {
      removeFromPass(place);
      actions.add(new Action.LeftBehind(leases.id, waitedNs < timeoutNs));
    }
  }

  private static void removeFromPass(Place place) {
    place.joined = false;
    place.expected = false;
  }

  private boolean isOpenToNewcomers() {
    long window =
        blocksPerPass > 0 || plan.joinWindow() == 0
            ? (long) Math.ceil(plan.joinWindow() * (double) blocksPerPass)
            : BLIND_WINDOW_BLOCKS;
    return !isGivenUp && firstKept == 0 && front <= Math.min(window, blocks.replayBlocks());
  }

  private boolean isBeingRead() {
    return places.values().stream().anyMatch(Place::isMidPass);
  }

  private long made() {
    return firstKept + kept.size();
  }

  private long rear() {
    long rear = made();
    for (Place place : places.values()) {
      rear = place.joined ? Math.min(rear, place.position()) : rear;
    }
    return rear;
  }

  private int reach() {
    long perBatch = 1;
    for (ConsumerLeases leases : places.keySet()) {
      perBatch = Math.max(perBatch, Math.ceilDiv(leases.batchSize, rowsPerBlock));
    }
    return (int) Math.min(perBatch * plan.bufferBatches(), plan.maxBlocks() / 4);
  }

  private Place placeOf(ConsumerLeases leases) {
    return Objects.requireNonNull(places.get(leases));
  }
}
