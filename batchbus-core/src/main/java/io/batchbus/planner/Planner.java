package io.batchbus.planner;

import io.batchbus.planner.draw.DrawnEpoch;
import io.batchbus.planner.free.FreePace;
import io.batchbus.planner.lease.BlockTable;
import io.batchbus.planner.lease.ConsumerLeases;
import io.batchbus.planner.lease.Pace;
import io.batchbus.planner.lockstep.LockstepPace;
import io.batchbus.planner.lockstep.SequentialPace;
import io.batchbus.planner.plan.Action;
import io.batchbus.planner.plan.Capacity;
import io.batchbus.planner.plan.Demand;
import io.batchbus.planner.plan.Plan;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.Deque;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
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
  private final Bucketer bucketer;
  private final Map<Integer, ConsumerLeases> consumers = new LinkedHashMap<>();
  private final Map<Integer, Action.Prepare> contents = new HashMap<>();
  private int size;
  private long nowNs;

  public Planner(Plan plan, Capacity capacity) {
    this.plan = plan;
    blocks = new BlockTable(plan, capacity);
    bucketer = new Bucketer(plan, blocks);
    size = (int) Math.min(plan.samples(), ConsumerLeases.NONE - 1);
    if (plan.passes() == Plan.Passes.SEQUENTIAL) {
      pace = new SequentialPace(plan, blocks);
    } else {
      pace =
          plan.lockstep() && plan.passes() != Plan.Passes.FIXED
              ? new LockstepPace(plan, blocks)
              : new FreePace(plan, blocks);
    }
  }

  /** Sets the time, which starts at 0 and never goes back. */
  public void setTime(long nowNs) {
    this.nowNs = nowNs;
  }

  /** Makes the next consumer start at that pass, and returns true, if no other is attached. */
  public boolean rewind(long pass) {
    boolean isIdle = consumers.values().stream().allMatch(leases -> leases.left);
    if (isIdle) {
      pace.rewind(pass);
    }
    return isIdle;
  }

  /** The subset is what it is likely to ask for, so that blocks can be kept for it. */
  public void attach(
      int consumer, int recipe, int batchSize, boolean joinsNow, Optional<BitSet> subset) {
    require(batchSize > 0, "the batch size must be at least 1");
    require(!consumers.containsKey(consumer), "it attached twice");
    int rows = plan.passes() == Plan.Passes.REQUESTED ? 1 : batchSize; // A block is a batch.
    ConsumerLeases leases = new ConsumerLeases(consumer, recipe, rows, joinsNow, nowNs);
    leases.subset = intern(subset);
    leases.want(leases.subset, ConsumerLeases.NONE);
    consumers.put(consumer, leases);
    pace.attach(leases);
  }

  private Optional<BitSet> intern(Optional<BitSet> samples) {
    return consumers.values().stream()
        .map(leases -> leases.subset)
        .filter(samples::equals)
        .findAny()
        .orElse(samples);
  }

  /** From its next epoch on, that is the consumer's subset. */
  public void select(int consumer, Optional<BitSet> subset) {
    heardFrom(consumer).subset = intern(subset);
  }

  /** The source now has that many samples. */
  public void grow(int size) {
    if (size > this.size) {
      pace.grow(this.size, size);
      this.size = size;
    }
  }

  public void begin(int consumer, Demand demand) {
    ConsumerLeases leases = heardFrom(consumer);
    require(!leases.reading && !leases.left, "it began an epoch out of turn");
    Optional<BitSet> samples = intern(demand.samples());
    require(samples.map(BitSet::length).orElse(0) <= size, "it wants samples that do not exist");
    leases.reading = true;
    leases.freePlaces = 0;
    leases.leastPass = demand.leastPass();
    leases.want(samples, size);
    leases.drawn = demand.drawn();
    leases.chunks = demand.chunks();
    leases.owed = demand.drawn().map(DrawnEpoch::owed).orElse(leases.owed - dropped(leases.owed));
    leases.moved(nowNs);
    pace.begin(leases);
  }

  /** Returns how many samples of an epoch with that many are never offered. */
  public long dropped(long samples) {
    return plan.dropped(samples);
  }

  /**
   * Adds a batch to the consumer's epoch. Equal batches are prepared once, with the first's pass.
   */
  public void request(int consumer, long pass, List<Long> batch) {
    ConsumerLeases leases = heardFrom(consumer);
    require(leases.reading, "it requested a batch between epochs");
    pace.request(leases, pass, batch);
  }

  /** The consumer is alive. It is busy elsewhere while its process has better things to read. */
  public void heard(int consumer, boolean busyElsewhere) {
    heardFrom(consumer).busyElsewhere = busyElsewhere;
  }

  /** The consumer took that many of its offers. */
  public void took(int consumer, int count) {
    ConsumerLeases leases = heardFrom(consumer);
    require(count <= leases.offered.size(), "it took more blocks than it was offered");
    for (int i = 0; i < count; i++) {
      leases.held.set(leases.offered.remove().block());
      leases.moved(nowNs);
    }
  }

  public void release(int consumer, int block) {
    ConsumerLeases leases = heardFrom(consumer);
    require(leases.held.get(block), "it released a block that it does not hold");
    leases.held.clear(block);
    blocks.release(block);
  }

  public void end(int consumer, boolean completed) {
    ConsumerLeases leases = heardFrom(consumer);
    require(leases.reading, "it ended an epoch that it had not begun");
    stopReading(leases);
    leases.moved(nowNs);
    leases.want(leases.subset, ConsumerLeases.NONE);
    pace.end(leases, completed);
  }

  /** Returns the blocks that some consumer holds, or is about to be offered. */
  public BitSet leasedBlocks() {
    return blocks.leased();
  }

  /** The consumer takes no more blocks. It keeps those that it holds. */
  public void leave(int consumer) {
    ConsumerLeases leases = heardFrom(consumer);
    if (!leases.left) {
      leases.left = true;
      stopReading(leases);
      pace.leave(leases);
    }
  }

  /** The consumer's process can no longer read any block. */
  public void disconnect(int consumer) {
    leave(consumer);
    heardFrom(consumer).held.stream().forEach(blocks::release);
    consumers.remove(consumer);
  }

  /** A block is ready. {@code last} marks the empty one that ends a sequential pass. */
  public void prepared(Action.Prepare order, int rows, boolean last) {
    blocks.prepared(order.block(), order.recipe());
    pace.prepared(order.block(), rows, last);
  }

  /** Under bucketing, a prepared block's row has that key; NaN if its sample is bad. */
  public void measured(Action.Prepare order, double key) {
    bucketer.measure(order, key);
  }

  /** A bad sample takes a place in that consumer's batch, and the next row does not move up. */
  public void countBadSamples(int consumer) {
    heardFrom(consumer).countsBadSamples = true;
  }

  /** No consumer of that recipe is left, and none of its blocks will be reported. */
  public void forgetRecipe(int recipe) {
    blocks.forgetRecipe(recipe);
    bucketer.forgetRecipe(recipe);
  }

  public int recipeOf(int consumer) {
    return Objects.requireNonNull(consumers.get(consumer)).recipe;
  }

  /** Returns how many blocks have been in use. */
  public int blocks() {
    return blocks.size();
  }

  /** Returns all that there is to do now. */
  public List<Action> plan() {
    List<Action> scheduled = new ArrayList<>();
    pace.schedule(nowNs, scheduled);
    List<Action> actions = new ArrayList<>();
    for (Action action : scheduled) {
      if (action instanceof Action.Prepare order) {
        contents.put(order.block(), order);
        blocks.recipesOf(order.block()).forEach(each -> actions.add(orderOf(order.block(), each)));
      } else {
        actions.add(action);
      }
    }
    for (ConsumerLeases leases : consumers.values()) {
      for (ConsumerLeases.Lease lease : leases.pending) {
        if (blocks.add(lease.block(), leases.recipe)) { // It was made before this one needed it.
          actions.add(orderOf(lease.block(), leases.recipe));
        }
      }
      if (plan.bucketBatches() == 0) {
        for (int ready = readyToOffer(leases); ready > 0; ready--) {
          actions.add(offer(leases, leases.pending.remove()));
        }
      } else {
        List<ConsumerLeases.Lease> batch = bucketer.next(leases);
        for (; !batch.isEmpty(); batch = bucketer.next(leases)) {
          batch.forEach(lease -> actions.add(offer(leases, lease)));
        }
      }
    }
    return actions;
  }

  private Action.Offer offer(ConsumerLeases leases, ConsumerLeases.Lease lease) {
    if (leases.offered.isEmpty()) {
      leases.idleSinceNs = nowNs;
    }
    leases.offered.add(lease);
    return new Action.Offer(
        leases.id,
        lease.block(),
        lease.samples(),
        lease.marks(),
        lease.remaining(),
        blocks.isViewable(lease.block()));
  }

  private Action.Prepare orderOf(int block, int recipe) {
    Action.Prepare content = Objects.requireNonNull(contents.get(block));
    return new Action.Prepare(block, content.pass(), content.samples(), recipe, content.sampler());
  }

  /**
   * Offers go out a batch at a time, because waking a consumer costs more than all else it does.
   */
  private int readyToOffer(ConsumerLeases leases) {
    int ready = 0;
    for (ConsumerLeases.Lease lease : leases.pending) {
      if (blocks.isPreparing(lease.block(), leases.recipe)) {
        return (long) (ready + leases.offered.size()) * plan.rowsPerBlock() < leases.batchSize
            ? 0
            : ready;
      }
      ready++;
    }
    return ready;
  }

  private void stopReading(ConsumerLeases leases) {
    leases.reading = false;
    for (Deque<ConsumerLeases.Lease> untaken : List.of(leases.offered, leases.pending)) {
      untaken.forEach(lease -> blocks.release(lease.block()));
      untaken.clear();
    }
  }

  private ConsumerLeases heardFrom(int consumer) {
    ConsumerLeases leases = consumers.get(consumer);
    if (leases == null) {
      throw new IllegalArgumentException("it has not attached");
    }
    leases.lastHeardNs = nowNs;
    return leases;
  }

  private static void require(boolean condition, String otherwise) {
    if (!condition) {
      throw new IllegalArgumentException(otherwise);
    }
  }
}
