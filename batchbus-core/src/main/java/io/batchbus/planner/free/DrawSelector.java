package io.batchbus.planner.free;

import io.batchbus.planner.draw.DrawnEpoch;
import io.batchbus.planner.draw.SourceCounts;
import io.batchbus.planner.draw.Tickets;
import io.batchbus.planner.lease.BlockTable;
import io.batchbus.planner.lease.ConsumerLeases;
import io.batchbus.planner.plan.Action;
import io.batchbus.planner.plan.Plan;
import io.batchbus.source.SampleRandom;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.Set;
import java.util.TreeMap;

/**
 * The free pace of the consumers whose epochs are drawn from the same {@link Tickets}. Their shares
 * of the sources may differ.
 *
 * <p>A consumer that needs rows first looks through the blocks that others have had made. It takes
 * those rows that its rounds lack and that keep its shares even. Otherwise it draws a block in its
 * own shares, and picks each ticket so that those who will have room for it lack it too, and the
 * others do not. So of each source, little more is prepared than its fastest consumer takes.
 *
 * <p>Each consumer's {@link DrawnEpoch} knows what it lacks. The bags are only an index of that: a
 * ticket's bag names all who lack it and perhaps more, and is corrected when the ticket is drawn.
 */
final class DrawSelector implements BlockSelector {
  /** Bounds the time of one step, where most tickets turn out to be done. */
  private static final int MAX_DRAWS = 1 << 18;

  private static final class Slot {
    final int number;
    final ConsumerLeases leases;
    DrawnEpoch epoch;
    long pass;

    /** Its counts as they will be once it has looked at all blocks. */
    SourceCounts expected;

    /** The serial number of the first block that it has not looked at. */
    long next;

    /** How many blocks had been made when it last asked for one. */
    long servedAt;

    Slot(int number, ConsumerLeases leases) {
      this.number = number;
      this.leases = leases;
      epoch = leases.drawn.orElseThrow();
      expected = epoch.counts.copy();
    }
  }

  private record KeptBlock(int block, long pass, List<Long> tickets, Set<Integer> takenBy) {}

  private final Plan plan;
  private final BlockTable blocks;
  private final BlockPicker picker;
  private final PassNumbers passes;
  private final Tickets tickets;
  private final SampleRandom random;
  private final Map<ConsumerLeases, Slot> slots = new LinkedHashMap<>();
  private final BitSet numbers = new BitSet();
  private final List<OwedByWindow> bySource = new ArrayList<>();
  private final NavigableMap<Long, KeptBlock> kept = new TreeMap<>();
  private final Map<Integer, Long> serials = new HashMap<>();
  private long made;
  private int draws;

  DrawSelector(
      Plan plan, BlockTable blocks, BlockPicker picker, PassNumbers passes, Tickets tickets) {
    this.plan = plan;
    this.blocks = blocks;
    this.picker = picker;
    this.passes = passes;
    this.tickets = tickets;
    random = new SampleRandom(plan.seed(), -1, -1);
  }

  @Override
  public void attach(ConsumerLeases leases) {
    Slot slot = new Slot(numbers.nextClearBit(0), leases);
    numbers.set(slot.number);
    slots.put(leases, slot);
  }

  @Override
  public void begin(ConsumerLeases leases) {
    Slot slot = slotOf(leases);
    slot.epoch = leases.drawn.orElseThrow();
    slot.pass = passes.begin(leases);
    slot.servedAt = made;
    if (slots.size() == 1) {
      kept.clear();
    }
    for (int source = 0; source < tickets.sources(); source++) {
      beginRound(slot, source);
    }
  }

  private void beginRound(Slot slot, int source) {
    if (slots.size() > 1) {
      OwedByWindow owed = bySource.get(source);
      owed.setAll(slot.number, true);
      if (owed.isDueForReshuffle()) {
        owed.reshuffle(random);
      }
      return;
    }
    // Alone, its order depends on nothing but the seed, the pass and the round.
    OwedByWindow owed =
        new OwedByWindow(
            tickets.shuffle(source, plan.seed(), slot.pass, slot.epoch.round(source)), numbers);
    if (source < bySource.size()) {
      bySource.set(source, owed);
    } else {
      bySource.add(owed);
    }
  }

  @Override
  public void end(ConsumerLeases leases) {}

  @Override
  public void leave(ConsumerLeases leases) {
    Slot slot = Objects.requireNonNull(slots.remove(leases));
    numbers.clear(slot.number);
    bySource.forEach(owed -> owed.setAll(slot.number, false));
  }

  @Override
  public void grow(int from, int to) {}

  @Override
  public boolean awaits(int block) {
    Long serial = serials.get(block);
    return serial != null
        && kept.containsKey(serial)
        && slots.values().stream().anyMatch(slot -> slot.next <= serial);
  }

  @Override
  public void forget(int block) {
    Optional.ofNullable(serials.remove(block)).ifPresent(kept::remove);
  }

  @Override
  public Optional<Share> next(ConsumerLeases leases, List<Action> actions) {
    Slot slot = slotOf(leases);
    slot.servedAt = made;
    for (Map.Entry<Long, KeptBlock> entry : kept.tailMap(slot.next).entrySet()) {
      slot.next = entry.getKey() + 1;
      Share share = rowsFor(slot, entry.getValue());
      if (!share.samples().isEmpty()) {
        blocks.lease(share.block());
        return Optional.of(share);
      }
    }
    OptionalInt block = picker.pick();
    return block.isEmpty() ? Optional.empty() : make(slot, block.getAsInt(), actions);
  }

  private Share rowsFor(Slot slot, KeptBlock block) {
    Share share = new Share(block.block(), new ArrayList<>(), new ArrayList<>());
    if (block.pass() >= slot.leases.leastPass && block.takenBy().add(slot.leases.id)) {
      for (long ticket : block.tickets()) {
        int source = tickets.sourceOf(ticket);
        if (slot.epoch.counts.hasRoomFor(source)
            && slot.epoch.lacks(source, tickets.placeIn(source, ticket))) {
          take(slot, source, ticket, share);
        }
      }
    }
    return share;
  }

  private void take(Slot slot, int source, long ticket, Share share) {
    int round = slot.epoch.round(source);
    share.samples().add(ticket);
    share.marks().add(slot.epoch.take(source, tickets.placeIn(source, ticket)));
    if (slot.epoch.round(source) > round) {
      beginRound(slot, source);
    }
  }

  private Optional<Share> make(Slot asking, int block, List<Action> actions) {
    int limit = keptBlocks();
    List<Slot> others = new ArrayList<>();
    Set<Integer> recipes = new LinkedHashSet<>(Set.of(asking.leases.recipe));
    for (Slot slot : slots.values()) {
      if (slot.next == made) {
        slot.expected = slot.epoch.counts.copy();
      }
      if (!slot.equals(asking) && made - slot.servedAt <= limit) {
        others.add(slot);
      }
      if (slot.leases.reading && 2 * (made - slot.next) < limit) {
        recipes.add(slot.leases.recipe);
      }
    }
    Share share = new Share(block, new ArrayList<>(), new ArrayList<>());
    for (draws = 0;
        draws < MAX_DRAWS
            && share.samples().size() < plan.rowsPerBlock()
            && asking.epoch.owed() > 0; ) {
      int source = asking.epoch.counts.nextSource();
      int place = draw(asking, source, others);
      if (place >= 0) {
        take(asking, source, tickets.inRound(source, place, asking.epoch.round(source)), share);
      }
    }
    if (share.samples().isEmpty()) {
      actions.add(new Action.Continue());
      return Optional.empty();
    }
    KeptBlock fresh =
        new KeptBlock(
            block, passes.next(), share.samples(), new HashSet<>(Set.of(asking.leases.id)));
    serials.put(block, made);
    kept.put(made++, fresh);
    asking.next = made;
    while (kept.size() > limit) {
      kept.pollFirstEntry();
    }
    blocks.prepare(block, recipes);
    blocks.lease(block);
    actions.add(new Action.Prepare(block, fresh.pass(), fresh.tickets(), 0, Optional.of(tickets)));
    foresee(actions);
    return Optional.of(share);
  }

  /** Returns the place of a ticket that the slot lacks, or -1 if this draw has found none. */
  private int draw(Slot asking, int source, List<Slot> others) {
    OwedByWindow owed = bySource.get(source);
    Optional<BitSet> bag = owed.current().best(asking.number, each -> score(each, source, others));
    if (bag.isEmpty()) {
      if (!owed.moveOnFor(asking.number)) {
        throw new IllegalStateException("a ticket that a round lacks is in no bag");
      }
      return -1;
    }
    draws++;
    int place = owed.current().draw(bag.get(), random);
    BitSet lacking = new BitSet();
    slots.values().forEach(slot -> lacking.set(slot.number, slot.epoch.lacks(source, place)));
    boolean isInItsBag = lacking.equals(bag.get());
    if (isInItsBag) {
      lacking.clear(asking.number);
      for (Slot other : others) {
        if (lacking.get(other.number) && other.expected.hasRoomFor(source)) {
          other.expected.add(source);
          other.expected =
              other.expected.owed() > 0 ? other.expected : other.expected.ofNextEpoch();
        }
      }
    }
    owed.current().add(lacking, place);
    return isInItsBag ? place : -1;
  }

  /** A ticket that somebody lacks and has no room for is better kept for later. */
  private static int score(BitSet bag, int source, List<Slot> others) {
    int score = 0;
    for (Slot other : others) {
      if (bag.get(other.number)) {
        score += other.expected.hasRoomFor(source) ? others.size() : -1;
      }
    }
    return score;
  }

  private void foresee(List<Action> actions) {
    for (int source = 0; source < bySource.size(); source++) {
      List<Action> own = new ArrayList<>();
      bySource.get(source).foresee(own);
      int first = tickets.first(source);
      for (Action action : own) {
        List<Long> places = ((Action.Foresee) action).samples();
        actions.add(
            new Action.Foresee(
                places.stream().map(place -> tickets.sampleNear(first + place)).toList()));
      }
    }
  }

  private int keptBlocks() {
    int reach = 1;
    for (ConsumerLeases leases : slots.keySet()) {
      reach = Math.max(reach, plan.blocksAhead(leases.batchSize));
    }
    return Math.min(blocks.replayBlocks(), MAX_KEPT_BLOCKS) + reach;
  }

  private Slot slotOf(ConsumerLeases leases) {
    return Objects.requireNonNull(slots.get(leases));
  }
}
