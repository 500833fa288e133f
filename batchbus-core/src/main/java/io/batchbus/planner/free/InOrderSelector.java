package io.batchbus.planner.free;

import io.batchbus.planner.lease.BlockTable;
import io.batchbus.planner.lease.ConsumerLeases;
import io.batchbus.planner.plan.Action;
import io.batchbus.planner.plan.Plan;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalInt;
import org.jspecify.annotations.Nullable;

/**
 * The free pace of an unshuffled stream. Each consumer walks through the source's order, and a
 * block is kept for those who are a little behind. Consumers that are far apart share nothing.
 */
final class InOrderSelector implements BlockSelector {
  private static final class Walker {
    final ConsumerLeases leases;

    /** The first sample that it has not been given. */
    int next;

    /** Blocks of earlier passes may hold augmentations that it has had. */
    long leastPass;

    long newestPass = -1;

    Walker(ConsumerLeases leases) {
      this.leases = leases;
    }
  }

  private record Lot(int block, long pass, List<Long> samples) {}

  private final Plan plan;
  private final BlockTable blocks;
  private final PassNumbers passes = new PassNumbers();
  private final Map<ConsumerLeases, Walker> walkers = new LinkedHashMap<>();
  private final Map<Integer, Lot> byBlock = new HashMap<>();
  private final Map<Long, Lot> bySample = new HashMap<>();
  private int size;

  InOrderSelector(Plan plan, BlockTable blocks) {
    size = Math.toIntExact(plan.samples());
    this.plan = plan;
    this.blocks = blocks;
  }

  @Override
  public void attach(ConsumerLeases leases) {
    walkers.put(leases, new Walker(leases));
    passes.attach();
  }

  @Override
  public void rewind(long pass) {
    passes.rewind(pass);
    forgetLots();
  }

  @Override
  public void begin(ConsumerLeases leases) {
    Walker walker = walkerOf(leases);
    walker.leastPass = Math.max(walker.leastPass, leases.leastPass);
    passes.begin(leases);
    if (walkers.size() == 1) { // Alone, its bytes depend on nothing but the seed and the pass.
      forgetLots();
    }
  }

  private void forgetLots() {
    byBlock.clear();
    bySample.clear();
  }

  @Override
  public void end(ConsumerLeases leases) {
    Walker walker = walkerOf(leases);
    walker.next = 0;
    walker.leastPass = Math.max(walker.leastPass, walker.newestPass + 1);
  }

  @Override
  public void leave(ConsumerLeases leases) {
    walkers.remove(leases);
    passes.leave();
  }

  @Override
  public void grow(int from, int to) {
    size = to;
  }

  @Override
  public Optional<Share> next(ConsumerLeases leases, List<Action> actions) {
    Walker walker = walkerOf(leases);
    walker.next = leases.nextWanted(walker.next);
    Lot lot = usableLot(walker, walker.next);
    if (lot == null) {
      lot = make(walker, actions);
    }
    if (lot == null) {
      return Optional.empty();
    }
    List<Long> samples = new ArrayList<>();
    for (long sample : lot.samples()) {
      if (sample == walker.next) {
        samples.add(sample);
        walker.next = leases.nextWanted(walker.next + 1);
      }
    }
    walker.newestPass = Math.max(walker.newestPass, lot.pass());
    blocks.lease(lot.block());
    return Optional.of(new Share(lot.block(), samples));
  }

  private @Nullable Lot make(Walker hungry, List<Action> actions) {
    OptionalInt block = blocks.pick(number -> isAwaited(byBlock.get(number)));
    if (block.isEmpty()) {
      return null;
    }
    List<ConsumerLeases> close =
        walkers.values().stream()
            .filter(
                walker ->
                    plan.hasWholeBlocks()
                        ? walker.equals(hungry)
                        : isJustBehind(walker, hungry.next))
            .map(walker -> walker.leases)
            .toList();
    List<Long> samples = new ArrayList<>();
    for (int sample = hungry.next;
        sample < size
            && samples.size() < plan.rowsPerBlock()
            && (plan.hasWholeBlocks() || usableLot(hungry, sample) == null); ) {
      samples.add((long) sample);
      int from = sample + 1;
      sample = close.stream().mapToInt(leases -> leases.nextWanted(from)).min().orElseThrow();
    }
    Lot lot = new Lot(block.getAsInt(), passes.next(), samples);
    Lot old = byBlock.put(lot.block(), lot);
    if (old != null) {
      old.samples().forEach(sample -> bySample.remove(sample, old));
    }
    samples.forEach(sample -> bySample.put(sample, lot));
    blocks.prepare(lot.block());
    actions.add(new Action.Prepare(lot.block(), lot.pass(), samples));
    return lot;
  }

  private @Nullable Lot usableLot(Walker walker, int sample) {
    Lot lot = bySample.get((long) sample);
    return lot != null
            && isFresh(lot, walker)
            && !walker.leases.hasLeaseOn(lot.block())
            && (!plan.hasWholeBlocks() || isNextBatch(lot, walker))
        ? lot
        : null;
  }

  private boolean isNextBatch(Lot lot, Walker walker) {
    int next = walker.next;
    for (long sample : lot.samples()) {
      if (sample != next) {
        return false;
      }
      next = walker.leases.nextWanted(next + 1);
    }
    return lot.samples().size() == plan.wholeRows(walker.leases.owed);
  }

  private boolean isAwaited(@Nullable Lot lot) {
    return lot != null
        && walkers.values().stream()
            .anyMatch(w -> isJustBehind(w, lot.samples().getLast()) && isFresh(lot, w));
  }

  /** The windows of all walkers together are what the pool may keep. */
  private boolean isJustBehind(Walker walker, long sample) {
    int kept = Math.min(blocks.replayBlocks(), MAX_KEPT_BLOCKS);
    long windows = walkers.values().stream().mapToInt(other -> other.next).distinct().count();
    long window = kept / Math.max(1, windows - 1) + plan.blocksAhead(walker.leases.batchSize);
    return walker.next <= sample && sample - walker.next < window * plan.rowsPerBlock();
  }

  private boolean isFresh(Lot lot, Walker walker) {
    return plan.passes() == Plan.Passes.IDENTICAL || lot.pass() >= walker.leastPass;
  }

  private Walker walkerOf(ConsumerLeases leases) {
    return Objects.requireNonNull(walkers.get(leases));
  }
}
