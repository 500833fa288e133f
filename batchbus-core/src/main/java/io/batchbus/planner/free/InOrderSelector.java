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
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * The free pace of an unshuffled stream. Each consumer walks through the source's order, and a
 * block is kept for those who are a little behind. Consumers that are far apart share nothing.
 */
final class InOrderSelector implements BlockSelector {
  private static final class Cursor {
    final ConsumerLeases leases;

    /** The first sample that it has not been given. */
    int next;

    /** Blocks of earlier passes may hold augmentations that it has had. */
    long leastPass;

    long newestPass = -1;

    Cursor(ConsumerLeases leases) {
      this.leases = leases;
    }
  }

  private record KeptBlock(int block, long pass, List<Long> samples) {}

  private final Plan plan;
  private final BlockTable blocks;
  private final BlockPicker picker;
  private final PassNumbers passes;
  private final Map<ConsumerLeases, Cursor> cursors = new LinkedHashMap<>();
  private final Map<Integer, KeptBlock> byBlock = new HashMap<>();
  private final Map<Long, KeptBlock> bySample = new HashMap<>();
  private int size;

  InOrderSelector(Plan plan, BlockTable blocks, BlockPicker picker, PassNumbers passes) {
    this.picker = picker;
    this.passes = passes;
    size = Math.toIntExact(plan.samples());
    this.plan = plan;
    this.blocks = blocks;
  }

  @Override
  public void attach(ConsumerLeases leases) {
    cursors.put(leases, new Cursor(leases));
  }

  @Override
  public void rewind(long pass) {

    forgetBlocks();
  }

  @Override
  public void begin(ConsumerLeases leases) {
    Cursor cursor = cursorOf(leases);
    cursor.leastPass = Math.max(cursor.leastPass, leases.leastPass);
    passes.begin(leases);
    if (cursors.size() == 1) { // Alone, its bytes depend on nothing but the seed and the pass.
      forgetBlocks();
    }
  }

  private void forgetBlocks() {
    byBlock.clear();
    bySample.clear();
  }

  @Override
  public void end(ConsumerLeases leases) {
    Cursor cursor = cursorOf(leases);
    cursor.next = 0;
    cursor.leastPass = Math.max(cursor.leastPass, cursor.newestPass + 1);
  }

  @Override
  public void leave(ConsumerLeases leases) {
    cursors.remove(leases);
  }

  @Override
  public void grow(int from, int to) {
    size = to;
  }

  @Override
  public Optional<Share> next(ConsumerLeases leases, List<Action> actions) {
    Cursor cursor = cursorOf(leases);
    cursor.next = leases.nextWanted(cursor.next);
    KeptBlock held = usableBlock(cursor, cursor.next);
    if (held == null) {
      held = make(cursor, actions);
    }
    if (held == null) {
      return Optional.empty();
    }
    List<Long> samples = new ArrayList<>();
    for (long sample : held.samples()) {
      if (sample == cursor.next) {
        samples.add(sample);
        cursor.next = leases.nextWanted(cursor.next + 1);
      }
    }
    cursor.newestPass = Math.max(cursor.newestPass, held.pass());
    blocks.lease(held.block());
    return Optional.of(new Share(held.block(), samples));
  }

  private @Nullable KeptBlock make(Cursor asking, List<Action> actions) {
    OptionalInt block = picker.pick();
    if (block.isEmpty()) {
      return null;
    }
    List<ConsumerLeases> close =
        cursors.values().stream()
            .filter(
                cursor ->
                    plan.hasWholeBlocks()
                        ? cursor.equals(asking)
                        : isJustBehind(cursor, asking.next))
            .map(cursor -> cursor.leases)
            .toList();
    List<Long> samples = new ArrayList<>();
    for (int sample = asking.next;
        sample < size
            && samples.size() < plan.rowsPerBlock()
            && (plan.hasWholeBlocks() || usableBlock(asking, sample) == null); ) {
      samples.add((long) sample);
      int from = sample + 1;
      sample = close.stream().mapToInt(leases -> leases.nextWanted(from)).min().orElseThrow();
    }
    KeptBlock held = new KeptBlock(block.getAsInt(), passes.next(), samples);
    byBlock.put(held.block(), held);
    samples.forEach(sample -> bySample.put(sample, held));
    blocks.prepare(
        held.block(),
        cursors.values().stream()
            .filter(each -> each.equals(asking) || isAboutToTake(each, held))
            .map(each -> each.leases.recipe)
            .collect(Collectors.toSet()));
    actions.add(new Action.Prepare(held.block(), held.pass(), samples));
    return held;
  }

  private @Nullable KeptBlock usableBlock(Cursor cursor, int sample) {
    KeptBlock held = bySample.get((long) sample);
    return held != null
            && isFresh(held, cursor)
            && !cursor.leases.hasLeaseOn(held.block())
            && (!plan.hasWholeBlocks() || isNextBatch(held, cursor))
        ? held
        : null;
  }

  private boolean isNextBatch(KeptBlock held, Cursor cursor) {
    int next = cursor.next;
    for (long sample : held.samples()) {
      if (sample != next) {
        return false;
      }
      next = cursor.leases.nextWanted(next + 1);
    }
    return held.samples().size() == plan.wholeRows(cursor.leases.owed);
  }

  private boolean isAboutToTake(Cursor cursor, KeptBlock held) {
    return isJustBehind(cursor, held.samples().getLast())
        && isFresh(held, cursor)
        && !cursor.leases.wantedOf(held.samples()).isEmpty();
  }

  @Override
  public void forget(int block) {
    KeptBlock old = byBlock.remove(block);
    if (old != null) {
      old.samples().forEach(sample -> bySample.remove(sample, old));
    }
  }

  @Override
  public boolean awaits(int block) {
    KeptBlock held = byBlock.get(block);
    return held != null
        && cursors.values().stream()
            .anyMatch(w -> isJustBehind(w, held.samples().getLast()) && isFresh(held, w));
  }

  /** The windows of all cursors together are what the pool may keep. */
  private boolean isJustBehind(Cursor cursor, long sample) {
    int kept = Math.min(blocks.replayBlocks(), MAX_KEPT_BLOCKS);
    long windows = cursors.values().stream().mapToInt(other -> other.next).distinct().count();
    long window = kept / Math.max(1, windows - 1) + plan.blocksAhead(cursor.leases.batchSize);
    return cursor.next <= sample && sample - cursor.next < window * plan.rowsPerBlock();
  }

  private boolean isFresh(KeptBlock held, Cursor cursor) {
    return plan.passes() == Plan.Passes.IDENTICAL || held.pass() >= cursor.leastPass;
  }

  private Cursor cursorOf(ConsumerLeases leases) {
    return Objects.requireNonNull(cursors.get(leases));
  }
}
