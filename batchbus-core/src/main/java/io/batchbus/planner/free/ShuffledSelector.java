package io.batchbus.planner.free;

import io.batchbus.planner.free.DrawnBlock.Part;
import io.batchbus.planner.lease.BlockTable;
import io.batchbus.planner.lease.ConsumerLeases;
import io.batchbus.planner.order.WindowedShuffle;
import io.batchbus.planner.plan.Action;
import io.batchbus.planner.plan.Plan;
import io.batchbus.source.SampleRandom;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.Set;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * The free pace of a shuffled stream.
 *
 * <p>Every consumer is owed every sample from the moment it attaches or ends an epoch. A sample
 * lies either in a bag of the {@link OwedSamples} or in a {@link DrawnBlock}. A consumer that needs
 * rows takes the oldest block that it is owed. If there is none, a new block is drawn from the bag
 * that it shares with the most others, who find that block when they need rows. The samples of a
 * block that is overwritten first go back into the bags, so a slow consumer is still owed them.
 *
 * <p>No choice looks at a sample's number, which is why every order is uniform. Subsets only filter
 * the draws: a consumer gets rows of a block only if all its samples among those draws went in.
 * Where blocks are whole batches, it takes only a block that is its next batch in full.
 *
 * <p>A block is prepared for the asker's recipe, and for those whose consumers will soon take it.
 * The others are left out of it. So a slow consumer gets a share of a fast one's blocks, and
 * nothing is prepared for it in vain.
 */
final class ShuffledSelector implements BlockSelector {
  /** Bounds the time of one step, where subsets want few of the samples. */
  private static final int MAX_DRAWS = 1 << 18;

  private final Plan plan;
  private final BlockTable blocks;
  private final BlockPicker picker;
  private final PassNumbers passes;
  private OwedByWindow owedByWindow;
  private final Map<ConsumerLeases, ConsumerSlot> slots = new LinkedHashMap<>();
  private final BitSet taken = new BitSet();
  private final Map<Integer, DrawnBlock> inMemory = new LinkedHashMap<>();
  private final Set<DrawnBlock> awaited = new LinkedHashSet<>();
  private final SampleRandom random;
  private int size;
  private long made;

  ShuffledSelector(Plan plan, BlockTable blocks, BlockPicker picker, PassNumbers passes) {
    this.picker = picker;
    this.passes = passes;
    this.plan = plan;
    this.blocks = blocks;
    random = new SampleRandom(plan.seed(), -1, -1);
    size = Math.toIntExact(plan.samples());
    owedByWindow =
        new OwedByWindow(new WindowedShuffle(plan.pieces(), size, plan.seed(), 0), taken);
  }

  @Override
  public void attach(ConsumerLeases leases) {
    ConsumerSlot slot = new ConsumerSlot(taken.nextClearBit(0), leases, made);
    taken.set(slot.number);
    slots.put(leases, slot);

    allowOnlyUnfiltered(slot);
    inMemory.values().forEach(drawn -> drawn.takenBy.clear(slot.number));
    setAll(slot, true);
  }

  @Override
  public void rewind(long pass) {

    inMemory.clear();
    owedByWindow =
        new OwedByWindow(new WindowedShuffle(plan.pieces(), size, plan.seed(), pass), taken);
  }

  @Override
  public void begin(ConsumerLeases leases) {
    long pass = passes.begin(leases);
    slotOf(leases).servedAt = made;
    slotOf(leases).sizeAtBegin = size;
    if (leases.wantsOthersNow) {
      allowOnlyUnfiltered(slotOf(leases));
    }
    if (slots.size() == 1) { // Alone, its order depends on nothing but the seed and the pass.
      clearBacklog(slotOf(leases));
      inMemory.clear();
      owedByWindow =
          new OwedByWindow(new WindowedShuffle(plan.pieces(), size, plan.seed(), pass), taken);
    }
  }

  @Override
  public void end(ConsumerLeases leases) {
    ConsumerSlot slot = slotOf(leases);
    if (leases.wantsOthersNow || slot.sizeAtBegin < size) {
      allowOnlyUnfiltered(slot);
    }
    setAll(slot, true);
    if (slots.size() > 1 && owedByWindow.isDueForReshuffle()) {
      // A window with samples in a block keeps its pieces.
      inMemory.values().stream()
          .filter(drawn -> !awaited.contains(drawn))
          .toList()
          .forEach(this::retire);
      owedByWindow.reshuffle(random);
    }
  }

  @Override
  public void leave(ConsumerLeases leases) {
    ConsumerSlot slot = Objects.requireNonNull(slots.remove(leases));
    taken.clear(slot.number);

    setAll(slot, false);
  }

  @Override
  public void grow(int from, int to) {
    size = to;
    SampleBag added = new SampleBag();
    IntStream.range(from, to).forEach(added::add);
    owedByWindow.current().add(taken, added); // Epochs under way filter them.
  }

  @Override
  public boolean awaits(int block) {
    return awaited.contains(inMemory.get(block));
  }

  @Override
  public void forget(int block) {
    retire(inMemory.get(block));
  }

  /** The filtered parts may lack samples that it wants from now on. */
  private void allowOnlyUnfiltered(ConsumerSlot slot) {
    forEachPart(part -> part.allowed().set(slot.number, part.isUnfiltered()));
  }

  private void setAll(ConsumerSlot slot, boolean owed) {
    owedByWindow.setAll(slot.number, owed);
    forEachPart(part -> part.owed().set(slot.number, owed));
    clearBacklog(slot);
    inMemory.values().forEach(drawn -> queue(drawn, slot));
  }

  @Override
  public Optional<Share> next(ConsumerLeases leases, List<Action> actions) {
    ConsumerSlot slot = slotOf(leases);
    slot.servedAt = made;
    while (!slot.backlog.isEmpty() || make(slot, actions)) {
      DrawnBlock drawn = dequeue(slot);
      List<Long> samples =
          drawn.isFor(slot) && (!plan.hasWholeBlocks() || drawn.isNextBatch(slot, plan))
              ? drawn.take(slot)
              : List.of();
      if (!samples.isEmpty()) {
        blocks.lease(drawn.block);
        return Optional.of(new Share(drawn.block, samples));
      }
    }
    return Optional.empty();
  }

  /** Returns whether the slot has a new block. */
  private boolean make(ConsumerSlot asking, List<Action> actions) {
    OptionalInt block = picker.pick();
    if (block.isEmpty()) {
      return false;
    }

    DrawnBlock drawn = new DrawnBlock(block.getAsInt());
    BitSet leftOut = leftOutBy(asking);
    List<Long> samples = fill(drawn, asking, leftOut);
    if (samples.isEmpty()) {
      drawn.parts.forEach(part -> part.owed().andNot(part.allowed()));
      drawn.putBack();
      actions.add(new Action.Continue());
      return false;
    }
    made++;
    drawn.pass = passes.next();
    inMemory.put(drawn.block, drawn);
    Set<Integer> recipes = new LinkedHashSet<>(Set.of(asking.leases.recipe));
    drawn.takenBy.or(leftOut);
    slots.values().stream().filter(drawn::isFor).forEach(slot -> recipes.add(slot.leases.recipe));
    blocks.prepare(drawn.block, recipes);
    actions.add(new Action.Prepare(drawn.block, drawn.pass, samples));
    owedByWindow.foresee(actions);
    slots.values().forEach(slot -> queue(drawn, slot));
    while (awaited.size() > keptBlocks()) {
      retire(awaited.iterator().next());
    }
    return true;
  }

  /** Returns the consumers of the other recipes that nobody has room for a further block of. */
  private BitSet leftOutBy(ConsumerSlot asking) {
    int kept = keptBlocks();
    int room = kept / recipeCount();
    Set<Integer> wanted = new HashSet<>(Set.of(asking.leases.recipe));
    for (ConsumerSlot slot : slots.values()) {
      if (made - slot.servedAt <= kept && slot.backlog.size() < room) {
        wanted.add(slot.leases.recipe);
      }
    }
    BitSet leftOut = new BitSet();
    slots.values().forEach(slot -> leftOut.set(slot.number, !wanted.contains(slot.leases.recipe)));
    return leftOut;
  }

  private int recipeCount() {
    return (int) slots.keySet().stream().mapToInt(leases -> leases.recipe).distinct().count();
  }

  private List<Long> fill(DrawnBlock drawn, ConsumerSlot asking, BitSet leftOut) {
    BitSet close = new BitSet();
    BitSet moving = new BitSet();
    int kept = keptBlocks();
    for (ConsumerSlot slot : slots.values()) {
      moving.set(slot.number, made - slot.servedAt <= kept);
      close.set(slot.number, moving.get(slot.number) && 4 * slot.backlog.size() <= 3 * kept);
    }
    close.set(asking.number);
    close.andNot(leftOut);
    moving.andNot(leftOut);
    List<Long> rows = new ArrayList<>();
    int[] draws = {0};
    int maxDraws = plan.hasWholeBlocks() ? Integer.MAX_VALUE : MAX_DRAWS;
    while (rows.size() < plan.rowsPerBlock() && draws[0] < maxDraws) {
      OwedSamples owedSamples = owedByWindow.current();
      Optional<BitSet> bag =
          owedSamples.best(
              asking.number, // Samples that are owed to those left out are better kept for a later
              // block.
              owed ->
                  common(owed, close) * slots.size()
                      + common(owed, moving)
                      + leftOut.cardinality()
                      - common(owed, leftOut));
      if (bag.isEmpty() && owedByWindow.moveOnFor(asking.number)) {
        continue;
      }
      if (bag.isEmpty()) { // What it is still owed lies in blocks that it cannot use.
        List<DrawnBlock> old =
            inMemory.values().stream().filter(other -> other.isOwedTo(asking)).toList();
        if (old.isEmpty()) {
          break;
        }
        old.forEach(this::retire); // One at a time, they would come again in the same order.
        continue;
      }
      List<ConsumerLeases> drivers =
          plan.hasWholeBlocks() ? List.of(asking.leases) : leasesIn(bag.get(), close);
      Part part = partFor(bag.get(), drivers);

      owedSamples.draw(
          bag.get(),
          random,
          sample -> {
            if (isWanted(sample, drivers)) {
              part.samples().add((long) sample);
              rows.add((long) sample);
            } else {
              part.unwanted().add(sample);
            }
            return rows.size() < plan.rowsPerBlock() && ++draws[0] < maxDraws;
          });
      drawn.parts.add(part);
    }
    return rows;
  }

  /** The drivers' subsets choose the rows. Others may come along if those cover their own. */
  private Part partFor(BitSet owed, List<ConsumerLeases> drivers) {
    boolean isUnfiltered = drivers.stream().anyMatch(driver -> driver.wantsAllOf(size));
    BitSet allowed = new BitSet();
    for (ConsumerSlot slot : slots.values()) {
      allowed.set(
          slot.number, isUnfiltered || drivers.stream().anyMatch(slot.leases::wantsTheSameAs));
    }
    return new Part(
        owedByWindow.current(),
        new ArrayList<>(),
        new SampleBag(),
        (BitSet) owed.clone(),
        allowed,
        isUnfiltered);
  }

  private List<ConsumerLeases> leasesIn(BitSet some, BitSet others) {
    List<ConsumerLeases> consumers = new ArrayList<>();
    for (ConsumerSlot slot : slots.values()) {
      if (some.get(slot.number) && others.get(slot.number)) {
        consumers.add(slot.leases);
      }
    }
    return consumers;
  }

  private static boolean isWanted(int sample, List<ConsumerLeases> consumers) {
    for (ConsumerLeases leases : consumers) {
      if (leases.wants(sample)) {
        return true;
      }
    }
    return false;
  }

  private static int common(BitSet some, BitSet others) {
    BitSet both = (BitSet) some.clone();
    both.and(others);
    return both.cardinality();
  }

  private int keptBlocks() {
    int reach = 1;
    for (ConsumerLeases leases : slots.keySet()) {
      reach = Math.max(reach, plan.blocksAhead(leases.batchSize));
    }
    return Math.min(blocks.replayBlocks(), MAX_KEPT_BLOCKS) + reach * recipeCount();
  }

  /**
   * Puts a block's samples back into the bags. Its memory stays as it is for those who lease it.
   */
  private void retire(@Nullable DrawnBlock drawn) {
    if (drawn == null) {
      return;
    }
    drawn.putBack();
    inMemory.remove(drawn.block);
    if (awaited.remove(drawn)) {
      slots.values().forEach(slot -> slot.backlog.remove(drawn));
    }
  }

  private void queue(DrawnBlock drawn, ConsumerSlot slot) {
    if (drawn.isFor(slot)) {
      slot.backlog.add(drawn);
      drawn.awaitedBy++;
      awaited.add(drawn);
    }
  }

  private DrawnBlock dequeue(ConsumerSlot slot) {
    DrawnBlock drawn = slot.backlog.remove();
    if (--drawn.awaitedBy == 0) {
      awaited.remove(drawn);
    }
    return drawn;
  }

  private void clearBacklog(ConsumerSlot slot) {
    while (!slot.backlog.isEmpty()) {
      dequeue(slot);
    }
  }

  private void forEachPart(Consumer<Part> action) {
    inMemory.values().forEach(drawn -> drawn.parts.forEach(action));
  }

  private ConsumerSlot slotOf(ConsumerLeases leases) {
    return Objects.requireNonNull(slots.get(leases));
  }
}
