package io.batchbus.planner.free;

import io.batchbus.planner.lease.BlockTable;
import io.batchbus.planner.lease.ConsumerLeases;
import io.batchbus.planner.plan.Action;
import io.batchbus.planner.plan.Plan;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/**
 * The blocks of a stream whose order is not the planner's to choose. Each consumer names its pass,
 * and walks through a range of tickets. A block is kept for those who are a little behind.
 */
final class FixedOrderSelector implements BlockSelector {
  private static final long UNKNOWN = -1;

  private static final class Cursor {
    long pass = UNKNOWN;
    int next;
    int end;
  }

  /** A block's worth of tickets. */
  private record KeptBlock(long pass, int number) {}

  private final Plan plan;
  private final BlockTable blocks;
  private final Map<ConsumerLeases, Cursor> cursors = new LinkedHashMap<>();
  private final Map<Integer, KeptBlock> byBlock = new HashMap<>();
  private final Map<KeptBlock, Integer> byKeptBlock = new HashMap<>();

  FixedOrderSelector(Plan plan, BlockTable blocks) {
    this.plan = plan;
    this.blocks = blocks;
  }

  @Override
  public void attach(ConsumerLeases leases) {
    cursors.put(leases, new Cursor());
  }

  @Override
  public void begin(ConsumerLeases leases) {
    Cursor cursor = cursorOf(leases);
    cursor.pass = leases.leastPass;
    cursor.next = leases.owed == 0 ? 0 : leases.nextWanted(0);
    cursor.end = cursor.next + (int) leases.owed;
  }

  @Override
  public void end(ConsumerLeases leases) {
    Cursor cursor = cursorOf(leases);
    cursor.pass++;
    cursor.next = 0;
  }

  @Override
  public void leave(ConsumerLeases leases) {
    cursors.remove(leases);
  }

  @Override
  public void grow(int from, int to) {
    throw new UnsupportedOperationException("a fixed order cannot grow");
  }

  /**
   * In lockstep it waits at the end of what is kept for another, while that one moves and is near.
   */
  @Override
  public boolean holdsBack(ConsumerLeases leases, long nowNs) {
    KeptBlock held = nextBlock(cursorOf(leases));
    return plan.lockstep()
        && cursors.entrySet().stream()
            .anyMatch(
                other -> {
                  long lead = lead(held, other.getValue());
                  long window = window(other.getKey());
                  return lead >= window
                      && lead
                          <= 2 * window + (long) (plan.joinWindow() * (double) plan.blocksPerPass())
                      && nowNs - other.getKey().lastMovedNs < plan.stallTimeoutNs();
                });
  }

  @Override
  public Optional<Share> next(ConsumerLeases leases, List<Action> actions) {
    Cursor cursor = cursorOf(leases);
    KeptBlock held = nextBlock(cursor);
    long first = (long) held.number() * plan.rowsPerBlock();
    List<Long> tickets =
        LongStream.range(first, Math.min(first + plan.rowsPerBlock(), cursor.end)).boxed().toList();
    Integer block = byKeptBlock.get(held);
    if (block == null || leases.hasLeaseOn(block)) {
      OptionalInt free = blocks.pick(number -> isAwaited(byBlock.get(number)));
      if (free.isEmpty()) {
        return Optional.empty();
      }
      block = free.getAsInt();
      byKeptBlock.remove(byBlock.put(block, held), block);
      byKeptBlock.put(held, block);
      blocks.prepare(block);
      actions.add(new Action.Prepare(block, held.pass(), tickets));
    }
    blocks.lease(block);
    List<Long> owed = tickets.subList((int) (cursor.next - first), tickets.size());
    cursor.next += owed.size();
    return Optional.of(new Share(block, owed));
  }

  private KeptBlock nextBlock(Cursor cursor) {
    return new KeptBlock(cursor.pass, Math.floorDiv(cursor.next, plan.rowsPerBlock()));
  }

  private boolean isAwaited(@Nullable KeptBlock held) {
    return held != null
        && cursors.entrySet().stream()
            .anyMatch(
                each -> {
                  long lead = lead(held, each.getValue());
                  return lead >= 0 && lead < window(each.getKey());
                });
  }

  /**
   * Returns how many blocks the cursor gets before that one; under 0 if it will not get it soon.
   */
  private long lead(KeptBlock held, Cursor cursor) {
    long passes = cursor.pass == UNKNOWN ? 0 : held.pass() - cursor.pass;
    return passes < 0 || passes > 1
        ? -1
        : passes * Math.ceilDiv(cursor.end, plan.rowsPerBlock())
            + held.number()
            - nextBlock(cursor).number();
  }

  private long window(ConsumerLeases leases) {
    return Math.max(1, Math.min(blocks.replayBlocks(), MAX_KEPT_BLOCKS))
        + (long) (leases.reading ? 0 : plan.blocksAhead(leases.batchSize));
  }

  private Cursor cursorOf(ConsumerLeases leases) {
    return Objects.requireNonNull(cursors.get(leases));
  }
}
