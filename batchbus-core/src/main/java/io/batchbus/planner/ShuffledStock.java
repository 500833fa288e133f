package io.batchbus.planner;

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
 * ends an epoch. A sample lies either in the {@link Ledger} or in a {@link Lot}, which is a block
 * in memory. A hungry consumer takes the oldest lot that it is owed. If there is none, a new one is
 * drawn from the bag that it shares with the most others, who find it there when they get hungry. A
 * lot that is overwritten first goes back into the ledger, so a slow consumer skips it and stays
 * owed.
 *
 * <p>No choice looks at a sample's number, which is why every order is uniform. Subsets only filter
 * the draws: a consumer gets rows of a lot only if all its samples among those draws went in. Where
 * blocks are whole batches, it takes only a lot that is its next batch in full.
 */
final class ShuffledStock implements Stock {
  /** Bounds the time of one step, where subsets want few of the samples. */
  private static final int MAX_DRAWS = 1 << 18;

  private static final class Seat {
    final int number;
    final Account account;

    /** The lots that it may be owed, oldest first. */
    final Deque<Lot> backlog = new ArrayDeque<>();

    /** How many lots had been made when it last got one. */
    long fedAt;

    int sizeAtBegin;

    Seat(int number, Account account, long fedAt) {
      this.number = number;
      this.account = account;
      this.fedAt = fedAt;
    }
  }

  /**
   * Draws from one bag, for the seats that are both owed and allowed them. Those that nobody wanted
   * stay with the others, so that a sample's way through the bags does not depend on who wants it.
   */
  private record Part(
      Ledger ledger,
      List<Long> samples,
      Bag unwanted,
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
          return pass >= seat.account.leastPass && !takenBy.get(seat.number);
        }
      }
      return false;
    }
  }

  private final Plan plan;
  private final BlockTable blocks;
  private final PassNumbers passes = new PassNumbers();
  private Ledgers ledgers;
  private final Map<Account, Seat> seats = new LinkedHashMap<>();
  private final BitSet taken = new BitSet();
  private final Map<Integer, Lot> lots = new LinkedHashMap<>();
  private final Set<Lot> awaited = new LinkedHashSet<>();
  private final SampleRandom random;
  private int size;
  private long made;

  ShuffledStock(Plan plan, BlockTable blocks) {
    this.plan = plan;
    this.blocks = blocks;
    random = new SampleRandom(plan.seed(), -1, -1);
    size = Math.toIntExact(plan.samples());
    ledgers = new Ledgers(new Windows(plan, size, 0), taken);
  }

  @Override
  public void attach(Account account) {
    Seat seat = new Seat(taken.nextClearBit(0), account, made);
    taken.set(seat.number);
    seats.put(account, seat);
    passes.attach();
    allowOnlyUnfiltered(seat);
    lots.values().forEach(lot -> lot.takenBy.clear(seat.number));
    setAll(seat, true);
  }

  @Override
  public void rewind(long pass) {
    passes.rewind(pass);
    lots.clear();
    ledgers = new Ledgers(new Windows(plan, size, pass), taken);
  }

  @Override
  public void begin(Account account) {
    long pass = passes.begin(account);
    seatOf(account).fedAt = made;
    seatOf(account).sizeAtBegin = size;
    if (account.wantsOthersNow) {
      allowOnlyUnfiltered(seatOf(account));
    }
    if (seats.size() == 1) { // Alone, its order depends on nothing but the seed and the pass.
      clearBacklog(seatOf(account));
      lots.clear();
      ledgers = new Ledgers(new Windows(plan, size, pass), taken);
    }
  }

  @Override
  public void end(Account account) {
    Seat seat = seatOf(account);
    if (account.wantsOthersNow || seat.sizeAtBegin < size) {
      allowOnlyUnfiltered(seat);
    }
    setAll(seat, true);
  }

  @Override
  public void leave(Account account) {
    Seat seat = Objects.requireNonNull(seats.remove(account));
    taken.clear(seat.number);
    passes.leave();
    setAll(seat, false);
  }

  @Override
  public void grow(int from, int to) {
    size = to;
    Bag added = new Bag();
    IntStream.range(from, to).forEach(added::add);
    ledgers.current().add(taken, added); // Epochs under way filter them.
  }

  /** The filtered parts may lack samples that it wants from now on. */
  private void allowOnlyUnfiltered(Seat seat) {
    forEachPart(part -> part.allowed().set(seat.number, part.isUnfiltered()));
  }

  private void setAll(Seat seat, boolean owed) {
    ledgers.setAll(seat.number, owed);
    forEachPart(part -> part.owed().set(seat.number, owed));
    clearBacklog(seat);
    lots.values().forEach(lot -> queue(lot, seat));
  }

  @Override
  public Optional<Share> next(Account account, List<Action> actions) {
    Seat seat = seatOf(account);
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
          .allMatch(sample -> part.isFor(seat) && seat.account.wants(sample))) {
        return false;
      }
      rows += part.samples().size();
    }
    return rows == plan.wholeRows(seat.account.owed);
  }

  private static List<Long> take(Lot lot, Seat seat) {
    lot.takenBy.set(seat.number);
    List<Long> samples = new ArrayList<>();
    for (Part part : lot.parts) {
      if (part.isFor(seat)) {
        part.owed().clear(seat.number);
        samples.addAll(seat.account.wantedOf(part.samples()));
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
    ledgers.foresee(actions);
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
      Ledger ledger = ledgers.current();
      Optional<BitSet> bag =
          ledger.best(
              hungry.number, owed -> common(owed, close) * seats.size() + common(owed, moving));
      if (bag.isEmpty() && ledgers.moveOnFor(hungry.number)) {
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
      List<Account> drivers =
          plan.hasWholeBlocks() ? List.of(hungry.account) : accountsIn(bag.get(), close);
      Part part = partFor(bag.get(), drivers);

      ledger.draw(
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
  private Part partFor(BitSet owed, List<Account> drivers) {
    boolean isUnfiltered = drivers.stream().anyMatch(driver -> driver.wantsAllOf(size));
    BitSet allowed = new BitSet();
    for (Seat seat : seats.values()) {
      allowed.set(
          seat.number, isUnfiltered || drivers.stream().anyMatch(seat.account::wantsTheSameAs));
    }
    return new Part(
        ledgers.current(),
        new ArrayList<>(),
        new Bag(),
        (BitSet) owed.clone(),
        allowed,
        isUnfiltered);
  }

  private List<Account> accountsIn(BitSet some, BitSet others) {
    List<Account> accounts = new ArrayList<>();
    for (Seat seat : seats.values()) {
      if (some.get(seat.number) && others.get(seat.number)) {
        accounts.add(seat.account);
      }
    }
    return accounts;
  }

  private static boolean isWanted(int sample, List<Account> accounts) {
    for (Account account : accounts) {
      if (account.wants(sample)) {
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
    for (Account account : seats.keySet()) {
      reach = Math.max(reach, plan.blocksAhead(account.batchSize));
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
      part.ledger().add(part.owed(), part.unwanted());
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

  private Seat seatOf(Account account) {
    return Objects.requireNonNull(seats.get(account));
  }
}
