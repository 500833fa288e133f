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

  private static final class Walker {
    long pass = UNKNOWN;
    int next;
    int end;
  }

  /** A block's worth of tickets. */
  private record Lot(long pass, int number) {}

  private final Plan plan;
  private final BlockTable blocks;
  private final Map<ConsumerLeases, Walker> walkers = new LinkedHashMap<>();
  private final Map<Integer, Lot> byBlock = new HashMap<>();
  private final Map<Lot, Integer> byLot = new HashMap<>();

  FixedOrderSelector(Plan plan, BlockTable blocks) {
    this.plan = plan;
    this.blocks = blocks;
  }

  @Override
  public void attach(ConsumerLeases leases) {
    walkers.put(leases, new Walker());
  }

  @Override
  public void begin(ConsumerLeases leases) {
    Walker walker = walkerOf(leases);
    walker.pass = leases.leastPass;
    walker.next = leases.owed == 0 ? 0 : leases.nextWanted(0);
    walker.end = walker.next + (int) leases.owed;
  }

  @Override
  public void end(ConsumerLeases leases) {
    Walker walker = walkerOf(leases);
    walker.pass++;
    walker.next = 0;
  }

  @Override
  public void leave(ConsumerLeases leases) {
    walkers.remove(leases);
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
    Lot lot = nextLot(walkerOf(leases));
    return plan.lockstep()
        && walkers.entrySet().stream()
            .anyMatch(
                other -> {
                  long lead = lead(lot, other.getValue());
                  long window = window(other.getKey());
                  return lead >= window
                      && lead
                          <= 2 * window + (long) (plan.joinWindow() * (double) plan.blocksPerPass())
                      && nowNs - other.getKey().lastMovedNs < plan.stallTimeoutNs();
                });
  }

  @Override
  public Optional<Share> next(ConsumerLeases leases, List<Action> actions) {
    Walker walker = walkerOf(leases);
    Lot lot = nextLot(walker);
    long first = (long) lot.number() * plan.rowsPerBlock();
    List<Long> tickets =
        LongStream.range(first, Math.min(first + plan.rowsPerBlock(), walker.end)).boxed().toList();
    Integer block = byLot.get(lot);
    if (block == null || leases.hasLeaseOn(block)) {
      OptionalInt free = blocks.pick(number -> isAwaited(byBlock.get(number)));
      if (free.isEmpty()) {
        return Optional.empty();
      }
      block = free.getAsInt();
      byLot.remove(byBlock.put(block, lot), block);
      byLot.put(lot, block);
      blocks.prepare(block);
      actions.add(new Action.Prepare(block, lot.pass(), tickets));
    }
    blocks.lease(block);
    List<Long> owed = tickets.subList((int) (walker.next - first), tickets.size());
    walker.next += owed.size();
    return Optional.of(new Share(block, owed));
  }

  private Lot nextLot(Walker walker) {
    return new Lot(walker.pass, Math.floorDiv(walker.next, plan.rowsPerBlock()));
  }

  private boolean isAwaited(@Nullable Lot lot) {
    return lot != null
        && walkers.entrySet().stream()
            .anyMatch(
                each -> {
                  long lead = lead(lot, each.getValue());
                  return lead >= 0 && lead < window(each.getKey());
                });
  }

  /**
   * Returns how many blocks the walker gets before that one; under 0 if it will not get it soon.
   */
  private long lead(Lot lot, Walker walker) {
    long passes = walker.pass == UNKNOWN ? 0 : lot.pass() - walker.pass;
    return passes < 0 || passes > 1
        ? -1
        : passes * Math.ceilDiv(walker.end, plan.rowsPerBlock())
            + lot.number()
            - nextLot(walker).number();
  }

  private long window(ConsumerLeases leases) {
    return Math.max(1, Math.min(blocks.replayBlocks(), MAX_KEPT_BLOCKS))
        + (long) (leases.reading ? 0 : plan.blocksAhead(leases.batchSize));
  }

  private Walker walkerOf(ConsumerLeases leases) {
    return Objects.requireNonNull(walkers.get(leases));
  }
}
