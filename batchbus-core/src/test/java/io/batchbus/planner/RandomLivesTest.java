package io.batchbus.planner;

import static io.batchbus.planner.Simulation.SECOND;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.batchbus.planner.Simulation.Reader;
import io.batchbus.planner.plan.Plan;
import io.batchbus.source.Pieces;
import java.util.BitSet;
import java.util.List;
import java.util.Optional;
import java.util.SplittableRandom;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;

/**
 * Consumers join, stall, freeze, hoard, give up and die at random, and the server crashes. Replay
 * one with -Dseed=N.
 */
class RandomLivesTest {
  private static final long STALL_NS = 10 * SECOND;

  @Test
  void thePromisesHoldAndWhoeverKeepsReadingFinishes() {
    Long chosen = Long.getLong("seed");
    (chosen != null ? LongStream.of(chosen) : LongStream.range(0, 3500))
        .forEach(
            seed -> {
              try {
                live(new SplittableRandom(seed));
              } catch (AssertionError | RuntimeException e) {
                throw new AssertionError("seed " + seed + ": " + e, e);
              }
            });
  }

  private static void live(SplittableRandom random) {
    boolean roomy = random.nextBoolean();
    Plan.Passes passes = Plan.Passes.values()[random.nextInt(Plan.Passes.REQUESTED.ordinal())];
    boolean lockstep = random.nextBoolean();
    boolean mayBeWhole =
        !lockstep && (passes == Plan.Passes.SHUFFLED || passes == Plan.Passes.ORDERED);
    Plan plan =
        new Plan(
            random.nextInt(1, 120),
            passes == Plan.Passes.SEQUENTIAL ? 1 : random.nextInt(1, 9),
            passes,
            lockstep,
            random.nextLong(),
            mayBeWhole ? Plan.Cutting.values()[random.nextInt(3)] : Plan.Cutting.ROWS,
            roomy ? 4096 : random.nextInt(Plan.MIN_BLOCKS, 24),
            random.nextInt(1, 3),
            random.nextInt(1, 4),
            random.nextDouble(0.3),
            STALL_NS,
            Optional.empty());
    int size = (int) plan.samples();
    int[] starts =
        IntStream.rangeClosed(0, size)
            .filter(n -> n % size == 0 || random.nextInt(6) == 0)
            .toArray();
    Optional<Pieces> pieces = Optional.of(new Pieces(starts, 3)).filter(_ -> random.nextBoolean());
    Simulation stream = new Simulation(plan.with(pieces), random.nextInt(4));
    boolean mayHaveRecipes =
        !lockstep
            && !plan.hasWholeBlocks()
            && !stream.isSequential()
            && passes != Plan.Passes.FIXED;
    stream.recipes = mayHaveRecipes ? random.nextInt(1, 4) : 1;
    for (int event = 0; event < 600; event++) {
      happen(stream, random);
    }
    finish(stream, random, roomy);
  }

  private static void happen(Simulation stream, SplittableRandom random) {
    List<Reader> readers = List.copyOf(stream.readers.values());
    int dice = random.nextInt(100);
    if (readers.isEmpty() || (dice < 2 && readers.size() < 6)) {
      stream.attach(random.nextInt(1, 20), random.nextInt(3) == 0, subset(stream, random));
    } else if (dice == 2 && !stream.isSequential() && random.nextInt(3) == 0) {
      stream.crash();
    } else if (dice < 8) {
      stream.pass(random.nextLong(dice < 4 ? STALL_NS : SECOND));
    } else if (dice < 35 && !stream.preparing.isEmpty()) {
      stream.finishPreparing(random.nextInt(stream.preparing.size()));
    } else {
      act(readers.get(random.nextInt(readers.size())), random);
      stream.settle();
    }
  }

  private static Optional<BitSet> subset(Simulation stream, SplittableRandom random) {
    int size = (int) stream.plan.samples();
    BitSet chosen = new BitSet();
    random.ints(random.nextInt(1, 2 * size), 0, size).forEach(chosen::set);
    boolean hasNone = stream.isSequential() || stream.plan.passes() == Plan.Passes.FIXED;
    return hasNone || random.nextBoolean() ? Optional.empty() : Optional.of(chosen);
  }

  private static void act(Reader reader, SplittableRandom random) {
    int dice = random.nextInt(200);
    if (dice < 1 || reader.starved) {
      reader.die();
    } else if (reader.frozen || dice < 3) {
      reader.frozen = !reader.frozen || dice > 10;
    } else if (dice < 15) {
      reader.releaseAll();
    } else if (!reader.reading) {
      reader.begin();
    } else if (dice < 17) {
      reader.end(false);
    } else {
      reader.take(dice < 50);
    }
  }

  /** Some read on, and the rest stay just as they are. */
  private static void finish(Simulation stream, SplittableRandom random, boolean roomy) {
    stream.attach(4, false);
    List<Reader> active =
        stream.readers.values().stream().filter(r -> !r.starved && random.nextBoolean()).toList();
    // Each idle one may cost a time-out, and so may each that finds the memory exhausted.
    int stalls = stream.readers.size() - (roomy ? active.size() : 0);
    boolean nobodyWaits = roomy && !stream.plan.lockstep() && !stream.isSequential();
    long limitNs = nobodyWaits ? 2 * SECOND : (stalls + 1) * (STALL_NS + 2 * SECOND);
    for (Reader reader : active) {
      reader.frozen = false;
      reader.epochs.clear();
    }
    long start = stream.nowNs;
    while (active.stream().anyMatch(reader -> reader.epochs.size() < 2 && !reader.starved)) {
      active.stream().filter(r -> !r.reading && !r.starved).forEach(Reader::begin);
      Reader[] running = active.stream().filter(r -> !r.starved).toArray(Reader[]::new);
      stream.runToEnd(running);
      stream.pass(SECOND);
      assertTrue(stream.nowNs - start <= limitNs, "an endless stall");
    }
    assertFalse(roomy && active.stream().anyMatch(reader -> reader.starved));

    List.copyOf(stream.readers.values()).forEach(Reader::die);
    Reader last = stream.attach(4, false);
    last.begin();
    stream.runToEnd(last);
    assertEquals(1, last.epochs.size(), "blocks were lost");
  }
}
