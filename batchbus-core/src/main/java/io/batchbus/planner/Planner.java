package io.batchbus.planner;

import java.util.ArrayList;
import java.util.BitSet;
import java.util.Deque;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * Decides what is prepared, who gets it, and when a block is reused.
 *
 * <p>It is a state machine with no thread, clock or I/O, so that a seeded simulation can stand in
 * for the server: set the time, report what happened, then carry out what {@link #plan} returns. A
 * report that cannot be true, such as the release of a block that was never taken, throws {@link
 * IllegalArgumentException} and harms no other consumer.
 */
public final class Planner {
  private final Plan plan;
  private final BlockTable blocks;
  private final Pace pace;
  private final Map<Integer, Account> accounts = new LinkedHashMap<>();
  private int size;
  private long nowNs;

  public Planner(Plan plan, Capacity capacity) {
    this.plan = plan;
    blocks = new BlockTable(plan, capacity);
    size = (int) Math.min(plan.samples(), Account.NONE - 1);
    if (plan.passes() == Plan.Passes.SEQUENTIAL) {
      pace = new Procession(plan, blocks);
    } else {
      pace =
          plan.lockstep() && plan.passes() != Plan.Passes.FIXED
              ? new Lockstep(plan, blocks)
              : new FreePace(plan, blocks);
    }
  }

  /** Sets the time, which starts at 0 and never goes back. */
  public void setTime(long nowNs) {
    this.nowNs = nowNs;
  }

  /** Makes the next consumer start at that pass, and returns true, if no other is attached. */
  public boolean rewind(long pass) {
    boolean isIdle = accounts.values().stream().allMatch(account -> account.left);
    if (isIdle) {
      pace.rewind(pass);
    }
    return isIdle;
  }

  /** The subset is what it is likely to ask for, so that blocks can be kept for it. */
  public void attach(int consumer, int batchSize, boolean joinsNow, Optional<BitSet> subset) {
    require(batchSize > 0, "the batch size must be at least 1");
    require(!accounts.containsKey(consumer), "it attached twice");
    int rows = plan.passes() == Plan.Passes.REQUESTED ? 1 : batchSize; // A block is a batch.
    Account account = new Account(consumer, rows, joinsNow, nowNs);
    account.subset = intern(subset);
    account.want(account.subset, Account.NONE);
    accounts.put(consumer, account);
    pace.attach(account);
  }

  private Optional<BitSet> intern(Optional<BitSet> samples) {
    return accounts.values().stream()
        .map(account -> account.subset)
        .filter(samples::equals)
        .findAny()
        .orElse(samples);
  }

  /** The source now has that many samples. */
  public void grow(int size) {
    if (size > this.size) {
      pace.grow(this.size, size);
      this.size = size;
    }
  }

  public void begin(int consumer, Demand demand) {
    Account account = heardFrom(consumer);
    require(!account.reading && !account.left, "it began an epoch out of turn");
    Optional<BitSet> samples = intern(demand.samples());
    require(samples.map(BitSet::length).orElse(0) <= size, "it wants samples that do not exist");
    account.reading = true;
    account.leastPass = demand.leastPass();
    account.want(samples, size);
    account.owed -= dropped(account.owed);
    account.moved(nowNs);
    pace.begin(account);
  }

  /** Returns how many samples of an epoch with that many are never offered. */
  public long dropped(long samples) {
    return plan.dropped(samples);
  }

  /**
   * Adds a batch to the consumer's epoch. Equal batches are prepared once, with the first's pass.
   */
  public void request(int consumer, long pass, List<Long> batch) {
    Account account = heardFrom(consumer);
    require(account.reading, "it requested a batch between epochs");
    pace.request(account, pass, batch);
  }

  /** The consumer is alive. It is busy elsewhere while its process has better things to read. */
  public void heard(int consumer, boolean busyElsewhere) {
    heardFrom(consumer).busyElsewhere = busyElsewhere;
  }

  /** The consumer took that many of its offers. */
  public void took(int consumer, int count) {
    Account account = heardFrom(consumer);
    require(count <= account.offered.size(), "it took more blocks than it was offered");
    for (int i = 0; i < count; i++) {
      account.held.set(account.offered.remove().block());
      account.moved(nowNs);
    }
  }

  public void release(int consumer, int block) {
    Account account = heardFrom(consumer);
    require(account.held.get(block), "it released a block that it does not hold");
    account.held.clear(block);
    blocks.release(block);
  }

  public void end(int consumer, boolean completed) {
    Account account = heardFrom(consumer);
    require(account.reading, "it ended an epoch that it had not begun");
    stopReading(account);
    account.moved(nowNs);
    account.want(account.subset, Account.NONE);
    pace.end(account, completed);
  }

  /** The consumer takes no more blocks. It keeps those that it holds. */
  public void leave(int consumer) {
    Account account = heardFrom(consumer);
    if (!account.left) {
      account.left = true;
      stopReading(account);
      pace.leave(account);
    }
  }

  /** The consumer's process can no longer read any block. */
  public void disconnect(int consumer) {
    leave(consumer);
    heardFrom(consumer).held.stream().forEach(blocks::release);
    accounts.remove(consumer);
  }

  /** A block is ready. {@code last} marks the empty one that ends a sequential pass. */
  public void prepared(int block, int rows, boolean last) {
    blocks.prepared(block);
    pace.prepared(block, rows, last);
  }

  /** Returns all that there is to do now. */
  public List<Action> plan() {
    List<Action> actions = new ArrayList<>();
    pace.schedule(nowNs, actions);
    for (Account account : accounts.values()) {
      for (int ready = readyToOffer(account); ready > 0; ready--) {
        Account.Lease lease = account.pending.remove();
        if (account.offered.isEmpty()) {
          account.idleSinceNs = nowNs;
        }
        account.offered.add(lease);
        actions.add(
            new Action.Offer(
                account.id,
                lease.block(),
                lease.samples(),
                lease.remaining(),
                blocks.isViewable(lease.block())));
      }
    }
    return actions;
  }

  /**
   * Offers go out a batch at a time, because waking a consumer costs more than all else it does.
   */
  private int readyToOffer(Account account) {
    int ready = 0;
    for (Account.Lease lease : account.pending) {
      if (blocks.isPreparing(lease.block())) {
        return (long) (ready + account.offered.size()) * plan.rowsPerBlock() < account.batchSize
            ? 0
            : ready;
      }
      ready++;
    }
    return ready;
  }

  private void stopReading(Account account) {
    account.reading = false;
    for (Deque<Account.Lease> untaken : List.of(account.offered, account.pending)) {
      untaken.forEach(lease -> blocks.release(lease.block()));
      untaken.clear();
    }
  }

  private Account heardFrom(int consumer) {
    Account account = accounts.get(consumer);
    if (account == null) {
      throw new IllegalArgumentException("it has not attached");
    }
    account.lastHeardNs = nowNs;
    return account;
  }

  private static void require(boolean condition, String otherwise) {
    if (!condition) {
      throw new IllegalArgumentException(otherwise);
    }
  }
}
