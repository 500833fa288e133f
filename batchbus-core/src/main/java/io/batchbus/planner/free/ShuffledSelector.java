package io.batchbus.planner.free;

import io.batchbus.planner.lease.BlockTable;
import io.batchbus.planner.lease.ConsumerLeases;
import io.batchbus.planner.order.WindowedShuffle;
import io.batchbus.planner.plan.Action;
import io.batchbus.planner.plan.Plan;
import io.batchbus.source.SampleRandom;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.Deque;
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
 * <p>Every consumer has a numbered seat, and is owed every sample from the moment it attaches or
 * ends an epoch. A sample lies either in the {@link OwedSamples} or in a {@link Lot}, which is a
 * block in memory. A hungry consumer takes the oldest lot that it is owed. If there is none, a new
 * one is drawn from the bag that it shares with the most others, who find it there when they get
 * hungry. A lot that is overwritten first goes back into the ledger, so a slow consumer skips it
 * and stays owed.
 *
 * <p>No choice looks at a sample's number, which is why every order is uniform. Subsets only filter
 * the draws: a consumer gets rows of a lot only if all its samples among those draws went in. Where
 * blocks are whole batches, it takes only a lot that is its next batch in full.
 */
final class ShuffledSelector implements BlockSelector {
  /** Bounds the time of one step, where subsets want few of the samples. */
  private static final int MAX_DRAWS = 1 << 18;

  private static final class Seat {
    final int number;
    final ConsumerLeases leases;

    /** The lots that it may be owed, oldest first. */
    final Deque<Lot> backlog = new ArrayDeque<>();

    /** How many lots had been made when it last got one. */
    long fedAt;

    int sizeAtBegin;

    Seat(int number, ConsumerLeases leases, long fedAt) {
      this.number = number;
      this.leases = leases;
      this.fedAt = fedAt;
    }
  }

  /**
   * Draws from one bag, for the seats that are both owed and allowed them. Those that nobody wanted
   * stay with the others, so that a sample's way through the bags does not depend on who wants it.
   */
  private record Part(
      OwedSamples owedSamples,
      List<Long> samples,
      SampleBag unwanted,
      BitSet owed,
      BitSet allowed,
      boolean isUnfiltered) {
    boolean isFor(Seat seat) {
      return owed.get(seat.number) && allowed.get(seat.number);
    }
  }

  private static final class Lot {
    final int block;
    final List<Part> parts = new ArrayList<>();

    /** Their next epochs need other augmentations. */
    final BitSet takenBy = new BitSet();

    long pass;

    /** How many backlogs it is in. */
    int awaitedBy;

    Lot(int block) {
      this.block = block;
    }

    boolean isOwedTo(Seat seat) {
      return parts.stream().anyMatch(part -> part.owed().get(seat.number));
    }

    boolean isFor(Seat seat) {
      for (Part part : parts) {
        if (part.isFor(seat)) {
          return pass >= seat.leases.leastPass && !takenBy.get(seat.number);
        }
      }
      return false;
    }
  }

  private final Plan plan;
  private final BlockTable blocks;
  private final PassNumbers passes = new PassNumbers();
  private OwedByWindow owedByWindow;
  private final Map<ConsumerLeases, Seat> seats = new LinkedHashMap<>();
  private final BitSet taken = new BitSet();
  private final Map<Integer, Lot> lots = new LinkedHashMap<>();
  private final Set<Lot> awaited = new LinkedHashSet<>();
  private final SampleRandom random;
  private int size;
  private long made;

  ShuffledSelector(Plan plan, BlockTable blocks) {
    this.plan = plan;
    this.blocks = blocks;
    random = new SampleRandom(plan.seed(), -1, -1);
    size = Math.toIntExact(plan.samples());
    owedByWindow = new OwedByWindow(new WindowedShuffle(plan, size, 0), taken);
  }

  @Override
  public void attach(ConsumerLeases leases) {
    Seat seat = new Seat(taken.nextClearBit(0), leases, made);
    taken.set(seat.number);
    seats.put(leases, seat);
    passes.attach();
    allowOnlyUnfiltered(seat);
    lots.values().forEach(lot -> lot.takenBy.clear(seat.number));
    setAll(seat, true);
  }

  @Override
  public void rewind(long pass) {
    passes.rewind(pass);
    lots.clear();
    owedByWindow = new OwedByWindow(new WindowedShuffle(plan, size, pass), taken);
  }

  @Override
  public void begin(ConsumerLeases leases) {
    long pass = passes.begin(leases);
    seatOf(leases).fedAt = made;
    seatOf(leases).sizeAtBegin = size;
    if (leases.wantsOthersNow) {
      allowOnlyUnfiltered(seatOf(leases));
    }
    if (seats.size() == 1) { // Alone, its order depends on nothing but the seed and the pass.
      clearBacklog(seatOf(leases));
      lots.clear();
      owedByWindow = new OwedByWindow(new WindowedShuffle(plan, size, pass), taken);
    }
  }

  @Override
  public void end(ConsumerLeases leases) {
    Seat seat = seatOf(leases);
    if (leases.wantsOthersNow || seat.sizeAtBegin < size) {
      allowOnlyUnfiltered(seat);
    }
    setAll(seat, true);
  }

  @Override
  public void leave(ConsumerLeases leases) {
    Seat seat = Objects.requireNonNull(seats.remove(leases));
    taken.clear(seat.number);
    passes.leave();
    setAll(seat, false);
  }

  @Override
  public void grow(int from, int to) {
    size = to;
    SampleBag added = new SampleBag();
    IntStream.range(from, to).forEach(added::add);
    owedByWindow.current().add(taken, added); // Epochs under way filter them.
  }

  /** The filtered parts may lack samples that it wants from now on. */
  private void allowOnlyUnfiltered(Seat seat) {
    forEachPart(part -> part.allowed().set(seat.number, part.isUnfiltered()));
  }

  private void setAll(Seat seat, boolean owed) {
    owedByWindow.setAll(seat.number, owed);
    forEachPart(part -> part.owed().set(seat.number, owed));
    clearBacklog(seat);
    lots.values().forEach(lot -> queue(lot, seat));
  }

  @Override
  public Optional<Share> next(ConsumerLeases leases, List<Action> actions) {
    Seat seat = seatOf(leases);
    seat.fedAt = made;
    while (!seat.backlog.isEmpty() || make(seat, actions)) {
      Lot lot = dequeue(seat);
      List<Long> samples =
          lot.isFor(seat) && (!plan.hasWholeBlocks() || isNextBatch(lot, seat))
              ? take(lot, seat)
              : List.of();
      if (!samples.isEmpty()) {
        blocks.lease(lot.block);
        return Optional.of(new Share(lot.block, samples));
      }
    }
    return Optional.empty();
  }

  private boolean isNextBatch(Lot lot, Seat seat) {
    int rows = 0;
    for (Part part : lot.parts) {
      if (!part.samples().stream()
          .allMatch(sample -> part.isFor(seat) && seat.leases.wants(sample))) {
        return false;
      }
      rows += part.samples().size();
    }
    return rows == plan.wholeRows(seat.leases.owed);
  }

  private static List<Long> take(Lot lot, Seat seat) {
    lot.takenBy.set(seat.number);
    List<Long> samples = new ArrayList<>();
    for (Part part : lot.parts) {
      if (part.isFor(seat)) {
        part.owed().clear(seat.number);
        samples.addAll(seat.leases.wantedOf(part.samples()));
      }
    }
    return samples;
  }

  /** Returns whether the seat has a new lot. */
  private boolean make(Seat hungry, List<Action> actions) {
    OptionalInt block = blocks.pick(number -> awaited.contains(lots.get(number)));
    if (block.isEmpty()) {
      return false;
    }
    retire(lots.get(block.getAsInt()));
    Lot lot = new Lot(block.getAsInt());
    List<Long> samples = fill(lot, hungry);
    if (samples.isEmpty()) {
      lot.parts.forEach(part -> part.owed().andNot(part.allowed()));
      putBack(lot);
      actions.add(new Action.Continue());
      return false;
    }
    made++;
    lot.pass = passes.next();
    lots.put(lot.block, lot);
    blocks.prepare(lot.block);
    actions.add(new Action.Prepare(lot.block, lot.pass, samples));
    owedByWindow.foresee(actions);
    seats.values().forEach(seat -> queue(lot, seat));
    while (awaited.size() > keptBlocks()) {
      retire(awaited.iterator().next());
    }
    return true;
  }

  private List<Long> fill(Lot lot, Seat hungry) {
    BitSet close = new BitSet();
    BitSet moving = new BitSet();
    int kept = keptBlocks();
    for (Seat seat : seats.values()) {
      moving.set(seat.number, made - seat.fedAt <= kept);
      close.set(seat.number, moving.get(seat.number) && 4 * seat.backlog.size() <= 3 * kept);
    }
    close.set(hungry.number);
    List<Long> rows = new ArrayList<>();
    int[] draws = {0};
    int maxDraws = plan.hasWholeBlocks() ? Integer.MAX_VALUE : MAX_DRAWS;
    while (rows.size() < plan.rowsPerBlock() && draws[0] < maxDraws) {
      OwedSamples owedSamples = owedByWindow.current();
      Optional<BitSet> bag =
          owedSamples.best(
              hungry.number, owed -> common(owed, close) * seats.size() + common(owed, moving));
      if (bag.isEmpty() && owedByWindow.moveOnFor(hungry.number)) {
        continue;
      }
      if (bag.isEmpty()) { // What it is still owed lies in lots that it cannot use.
        Optional<Lot> old =
            lots.values().stream().filter(other -> other.isOwedTo(hungry)).findFirst();
        if (old.isEmpty()) {
          break;
        }
        retire(old.get());
        continue;
      }
      List<ConsumerLeases> drivers =
          plan.hasWholeBlocks() ? List.of(hungry.leases) : leasesIn(bag.get(), close);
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
      lot.parts.add(part);
    }
    return rows;
  }

  /** The drivers' subsets choose the rows. Others may come along if those cover their own. */
  private Part partFor(BitSet owed, List<ConsumerLeases> drivers) {
    boolean isUnfiltered = drivers.stream().anyMatch(driver -> driver.wantsAllOf(size));
    BitSet allowed = new BitSet();
    for (Seat seat : seats.values()) {
      allowed.set(
          seat.number, isUnfiltered || drivers.stream().anyMatch(seat.leases::wantsTheSameAs));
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
    for (Seat seat : seats.values()) {
      if (some.get(seat.number) && others.get(seat.number)) {
        consumers.add(seat.leases);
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
    for (ConsumerLeases leases : seats.keySet()) {
      reach = Math.max(reach, plan.blocksAhead(leases.batchSize));
    }
    return Math.min(blocks.replayBlocks(), MAX_KEPT_BLOCKS) + reach;
  }

  /** Puts a lot's samples back into the ledger. Its block stays as it is for those who lease it. */
  private void retire(@Nullable Lot lot) {
    if (lot == null) {
      return;
    }
    putBack(lot);
    lots.remove(lot.block);
    if (awaited.remove(lot)) {
      seats.values().forEach(seat -> seat.backlog.remove(lot));
    }
  }

  private void putBack(Lot lot) {
    for (Part part : lot.parts) {
      part.samples().forEach(sample -> part.unwanted().add(sample.intValue()));
      part.owedSamples().add(part.owed(), part.unwanted());
    }
  }

  private void queue(Lot lot, Seat seat) {
    if (lot.isFor(seat)) {
      seat.backlog.add(lot);
      lot.awaitedBy++;
      awaited.add(lot);
    }
  }

  private Lot dequeue(Seat seat) {
    Lot lot = seat.backlog.remove();
    if (--lot.awaitedBy == 0) {
      awaited.remove(lot);
    }
    return lot;
  }

  private void clearBacklog(Seat seat) {
    while (!seat.backlog.isEmpty()) {
      dequeue(seat);
    }
  }

  private void forEachPart(Consumer<Part> action) {
    lots.values().forEach(lot -> lot.parts.forEach(action));
  }

  private Seat seatOf(ConsumerLeases leases) {
    return Objects.requireNonNull(seats.get(leases));
  }
}
