package io.batchbus.planner;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.batchbus.planner.plan.Action;
import io.batchbus.planner.plan.Capacity;
import io.batchbus.planner.plan.Demand;
import io.batchbus.planner.plan.Plan;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.Deque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.IntStream;

/** Stands in for the server, its workers and its consumers, and checks the promises as it goes. */
final class Simulation {
  static final long SECOND = 1_000_000_000L;

  final Plan plan;
  Planner planner;
  final Map<Integer, Reader> readers = new LinkedHashMap<>();
  final List<Action.Prepare> preparing = new ArrayList<>();
  final List<Action> warnings = new ArrayList<>();
  long preparedSamples;

  /** Recipes that are ordered a block in the same step share its decoding. */
  long decodedSamples;

  /** Consumers get the recipes in turn. */
  int recipes = 1;

  long nowNs;

  private final Map<Integer, Action.Prepare> contents = new HashMap<>();
  private final Map<Integer, Set<Integer>> readyRecipes = new HashMap<>();
  private final Map<Long, Long> batchesMade = new HashMap<>();
  private final Memory memory;
  private int size;
  private int nextId;

  record Memory(int blocks, int replayBlocks) implements Capacity {
    @Override
    public boolean reserve(int block) {
      return block < blocks;
    }
  }

  Simulation(Plan plan, int replayBlocks) {
    this(plan, replayBlocks, plan.maxBlocks());
  }

  Simulation(Plan plan, int replayBlocks, int blocksWithMemory) {
    this.plan = plan;
    memory = new Memory(blocksWithMemory, replayBlocks);
    planner = new Planner(plan, memory);
    size = (int) plan.samples();
  }

  /** A consumer that takes whole blocks. */
  final class Reader {
    final int id = nextId++;
    final int recipe = id % recipes;
    final Deque<Action.Offer> offers = new ArrayDeque<>();
    final List<Integer> held = new ArrayList<>();
    final List<Long> samples = new ArrayList<>();
    final List<List<Long>> epochs = new ArrayList<>();
    final List<Long> passes = new ArrayList<>();
    boolean reading;
    boolean frozen;
    boolean starved;
    boolean joinsNow;
    boolean fellBehind;
    int batchSize;
    long rowsTaken;
    Optional<BitSet> subset;

    private final Map<Long, Set<Long>> passesOfSample = new HashMap<>();
    private List<Long> expected = List.of();
    private long firstPass;
    private long nextPass;
    private long nextForeignPass;

    void begin() {
      reading = true;
      samples.clear();
      firstPass = nextPass;
      expected =
          subset
              .map(BitSet::stream)
              .orElseGet(() -> IntStream.range(0, size))
              .asLongStream()
              .boxed()
              .toList();
      planner.begin(
          id, new Demand(subset, plan.passes() == Plan.Passes.FIXED ? nextPass : nextForeignPass));
      if (!isSequential() && epochSize() == 0) {
        complete();
      }
      settle();
    }

    /** Attaches to a new planner, and asks for what it has not had. */
    private void reconnect() {
      offers.clear();
      held.clear();
      starved = false;
      nextForeignPass = nextPass;
      planner.attach(id, recipe, batchSize, joinsNow, subset);
      if (reading) {
        BitSet owed = new BitSet();
        expected.forEach(sample -> owed.set(sample.intValue()));
        samples.forEach(sample -> owed.clear(sample.intValue()));
        planner.begin(id, new Demand(Optional.of(owed), firstPass));
      }
    }

    /** Takes one block if there is one, and keeps it if asked and allowed. */
    boolean take(boolean keep) {
      Action.Offer offer = offers.poll();
      if (offer == null) {
        if (fellBehind) {
          end(false);
          settle();
        }
        return false;
      }
      planner.took(id, 1);
      Action.Prepare content = contents.get(offer.block());
      if (samples.isEmpty()) {
        passes.add(content.pass());
      }
      List<Long> rows = isSequential() ? content.samples() : offer.samples();
      assertTrue(content.samples().containsAll(rows), "the block lacks an offered sample");
      for (long sample : plan.passes() == Plan.Passes.IDENTICAL ? List.<Long>of() : rows) {
        Set<Long> had = passesOfSample.computeIfAbsent(sample, _ -> new HashSet<>());
        assertTrue(had.add(content.pass()), "an augmentation came twice");
      }
      if (plan.hasWholeBlocks()) {
        assertEquals(content.samples(), rows, "a batch was cut");
        assertEquals(plan.wholeRows(expected.size() - samples.size()), rows.size());
      }
      nextPass = Math.max(nextPass, content.pass() + 1);
      samples.addAll(rows);
      rowsTaken += rows.size();
      assertEquals(isSequential() ? rows.size() : epochSize() - samples.size(), offer.remaining());
      if (keep && offer.viewable()) {
        held.add(offer.block());
      } else {
        planner.release(id, offer.block());
      }
      if (offer.remaining() == 0) {
        complete();
      }
      settle();
      return true;
    }

    private int epochSize() {
      boolean dropsLast = plan.cutting() == Plan.Cutting.WHOLE_DROPPING_LAST;
      return expected.size() - (dropsLast ? expected.size() % plan.rowsPerBlock() : 0);
    }

    private void complete() {
      if (plan.shuffled()) {
        assertEquals(epochSize(), samples.size());
        assertEquals(
            expected.stream().filter(Set.copyOf(samples)::contains).toList(),
            samples.stream().sorted().toList());
      } else {
        int missed = isSequential() && joinsNow ? expected.size() - samples.size() : 0;
        assertEquals(expected.subList(missed, epochSize()), samples);
      }
      epochs.add(List.copyOf(samples));
      end(true);
    }

    void end(boolean completed) {
      reading = false;
      fellBehind = false;
      offers.clear();
      planner.end(id, completed);
    }

    void releaseAll() {
      held.forEach(block -> planner.release(id, block));
      held.clear();
    }

    void die() {
      readers.remove(id);
      planner.disconnect(id);
      settle();
    }
  }

  void grow(int samples) {
    size = samples;
    planner.grow(samples);
  }

  /** The server dies, and another takes its place. */
  void crash() {
    planner = new Planner(plan, memory);
    planner.setTime(nowNs);
    preparing.clear();
    contents.clear();
    readers.values().forEach(Reader::reconnect);
    settle();
  }

  Reader attach(int batchSize, boolean joinsNow) {
    return attach(batchSize, joinsNow, Optional.empty());
  }

  Reader attach(int batchSize, boolean joinsNow, Optional<BitSet> subset) {
    Reader reader = new Reader();
    reader.joinsNow = joinsNow;
    readers.put(reader.id, reader);
    reader.batchSize = batchSize;
    reader.subset = subset;
    planner.attach(reader.id, reader.recipe, batchSize, joinsNow, subset);
    settle();
    return reader;
  }

  /** Lets time pass, with a heartbeat from each reader that is not frozen. */
  void pass(long ns) {
    nowNs += ns;
    planner.setTime(nowNs);
    readers.values().stream().filter(r -> !r.frozen).forEach(r -> planner.took(r.id, 0));
    settle();
  }

  void finishPreparing(int which) {
    Action.Prepare order = preparing.remove(which);
    readyRecipes.get(order.block()).add(order.recipe());
    planner.prepared(order, order.samples().size(), order.samples().isEmpty());
    settle();
  }

  /** Lets those readers take blocks in turn, in no time, and returns how many they got. */
  int run(int most, Reader... running) {
    int taken = 0;
    for (int before = -1; taken > before && taken < most; ) {
      before = taken;
      for (Reader reader : running) {
        while (!preparing.isEmpty()) {
          finishPreparing(0);
        }
        taken += taken < most && reader.take(false) ? 1 : 0;
      }
    }
    return taken;
  }

  int runToEnd(Reader... running) {
    return run(Integer.MAX_VALUE, running);
  }

  void settle() {
    for (int steps = 0; step(); steps++) {
      assertTrue(steps < 1000, "it searches for ever");
    }
  }

  private boolean step() {
    List<Action> actions = planner.plan();
    Set<Integer> decoded = new HashSet<>();
    for (Action action : actions) {
      switch (action) {
        case Action.Continue _, Action.Foresee _ -> {}
        case Action.Prepare asked -> {
          Action.Prepare order = isSequential() ? nextBatch(asked) : asked;
          assertTrue(order.block() < plan.maxBlocks(), "the pool is over its limit");
          Action.Prepare old = contents.get(order.block());
          if (old == null
              || old.pass() != order.pass()
              || !old.samples().equals(order.samples())
              || readyRecipes.get(order.block()).contains(order.recipe())
              || preparing.contains(order)) {
            assertFalse(inUse().get(order.block()), "a block was reused while in use");
            readyRecipes.put(order.block(), new HashSet<>());
          }
          decodedSamples += decoded.add(order.block()) ? order.samples().size() : 0;
          assertTrue(order.samples().stream().allMatch(sample -> sample < size), "no such sample");
          contents.put(order.block(), order);
          preparing.add(order);
          preparedSamples += order.samples().size();
        }
        case Action.Offer offer -> {
          assertTrue(
              readyRecipes.get(offer.block()).contains(readers.get(offer.consumer()).recipe),
              "offered unfinished");
          assertTrue(readers.get(offer.consumer()).reading, "offered between epochs");
          readers.get(offer.consumer()).offers.add(offer);
        }
        case Action.LeftBehind _ -> warnings.add(action);
        case Action.FellBehind(int consumer) -> {
          warnings.add(action);
          readers.get(consumer).fellBehind = true;
        }
        case Action.Starved(int consumer) -> {
          warnings.add(action);
          readers.get(consumer).starved = true;
          planner.leave(consumer);
        }
      }
    }
    return actions.contains(new Action.Continue());
  }

  boolean isSequential() {
    return plan.passes() == Plan.Passes.SEQUENTIAL;
  }

  /** A sequential source has one sample in each batch, and none in the block that ends a pass. */
  private Action.Prepare nextBatch(Action.Prepare asked) {
    long number = asked.samples().getFirst();
    assertEquals(
        number == 0 ? 0 : batchesMade.get(asked.pass()), number, "a batch was passed over");
    batchesMade.put(asked.pass(), number + 1);
    assertTrue(number <= plan.samples(), "it was asked for more after its end");
    return new Action.Prepare(
        asked.block(), asked.pass(), number < plan.samples() ? List.of(number) : List.of());
  }

  private BitSet inUse() {
    BitSet blocks = new BitSet();
    preparing.forEach(order -> blocks.set(order.block()));
    for (Reader reader : readers.values()) {
      reader.held.forEach(blocks::set);
      reader.offers.forEach(offer -> blocks.set(offer.block()));
    }
    return blocks;
  }
}
