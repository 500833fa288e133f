package io.batchbus.planner;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.Deque;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.LongStream;

/** Stands in for the server, its workers and its consumers, and checks the promises as it goes. */
final class Simulation {
  static final long SECOND = 1_000_000_000L;

  final Plan plan;
  final Planner planner;
  final Map<Integer, Reader> readers = new LinkedHashMap<>();
  final List<Action.Prepare> preparing = new ArrayList<>();
  final List<Action> warnings = new ArrayList<>();
  long preparedSamples;
  long nowNs;

  private final Map<Integer, Action.Prepare> contents = new HashMap<>();
  private final Map<Long, Long> batchesMade = new HashMap<>();
  private int nextId;

  private record Memory(int blocks, int replayBlocks) implements Capacity {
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
    planner = new Planner(plan, new Memory(blocksWithMemory, replayBlocks));
  }

  /** A consumer that takes whole blocks. */
  final class Reader {
    final int id = nextId++;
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

    void begin() {
      reading = true;
      samples.clear();
      planner.begin(id);
      settle();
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
        assertTrue(passes.isEmpty() || content.pass() > passes.getLast(), "a pass came twice");
        passes.add(content.pass());
      }
      assertEquals(passes.getLast(), content.pass(), "an epoch mixes passes");
      samples.addAll(content.samples());
      long remaining = plan.samples() - samples.size();
      assertEquals(isSequential() ? content.samples().size() : remaining, offer.remaining());
      if (keep && offer.viewable()) {
        held.add(offer.block());
      } else {
        planner.release(id, offer.block());
      }
      if (offer.remaining() == 0) {
        long first = isSequential() && joinsNow ? plan.samples() - samples.size() : 0;
        List<Long> all = LongStream.range(first, plan.samples()).boxed().toList();
        assertEquals(all, plan.shuffled() ? samples.stream().sorted().toList() : samples);
        epochs.add(List.copyOf(samples));
        end(true);
      }
      settle();
      return true;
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

  Reader attach(int batchSize, boolean joinsNow) {
    Reader reader = new Reader();
    reader.joinsNow = joinsNow;
    readers.put(reader.id, reader);
    planner.attach(reader.id, batchSize, joinsNow);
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
    planner.prepared(order.block(), order.samples().size(), order.samples().isEmpty());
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
    for (Action action : planner.plan()) {
      switch (action) {
        case Action.Prepare asked -> {
          Action.Prepare order = isSequential() ? nextBatch(asked) : asked;
          assertTrue(order.block() < plan.maxBlocks(), "the pool is over its limit");
          assertFalse(inUse().get(order.block()), "a block was reused while in use");
          contents.put(order.block(), order);
          preparing.add(order);
          preparedSamples += order.samples().size();
        }
        case Action.Offer offer -> {
          assertFalse(preparing.contains(contents.get(offer.block())), "offered unfinished");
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
  }

  private boolean isSequential() {
    return plan.passes() == Plan.Passes.SEQUENTIAL;
  }

  /** A sequential source has one sample in each batch, and none in the block that ends a pass. */
  private Action.Prepare nextBatch(Action.Prepare asked) {
    long number = batchesMade.merge(asked.pass(), 1L, Long::sum) - 1;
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
