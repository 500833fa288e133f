package io.batchbus.planner;

import static org.junit.jupiter.api.Assertions.assertEquals;

import io.batchbus.planner.Simulation.Reader;
import io.batchbus.planner.plan.Plan;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.Optional;
import java.util.SplittableRandom;

/** Consumers that take rows at their own speeds from a stream whose workers take no time. */
final class Race {
  private static final class Runner {
    Reader reader;
    double speed;
    double credit;
    long startTick;
    long rows;
    Optional<BitSet> subset;
  }

  final Simulation stream;
  private final List<Runner> runners = new ArrayList<>();
  private final SplittableRandom random = new SplittableRandom(1);

  Race(int samples) {
    this(FreePaceTest.plan(samples, 16, Plan.Passes.SHUFFLED, 1));
  }

  Race(Plan plan) {
    stream = new Simulation(plan, 26);
  }

  /** Adds one that takes that many blocks' worth of rows in a tick, give or take a fifth. */
  Race add(double speed, long startTick, Optional<BitSet> subset) {
    Runner runner = new Runner();
    runner.speed = speed;
    runner.startTick = startTick;
    runner.subset = subset;
    runners.add(runner);
    return this;
  }

  /** Returns the samples decoded, over those that the fastest took. */
  double run(long ticks) {
    for (long tick = 0; tick < ticks; tick++) {
      for (Runner runner : runners) {
        if (tick == runner.startTick) {
          runner.reader = stream.attach(64, false, runner.subset);
        }
        if (tick >= runner.startTick) {
          step(runner);
        }
      }
    }
    return (double) stream.decodedSamples / rowsOfFastest();
  }

  long rowsTaken() {
    return runners.stream().mapToLong(runner -> runner.rows).sum();
  }

  private long rowsOfFastest() {
    return runners.stream().mapToLong(runner -> runner.rows).max().orElse(1);
  }

  private void step(Runner runner) {
    Reader reader = runner.reader;
    runner.credit += 16 * runner.speed * random.nextDouble(0.8, 1.2);
    while (runner.credit > 0) {
      if (!reader.reading) {
        reader.begin();
      }
      long before = reader.rowsTaken;
      assertEquals(1, stream.run(1, reader), "it had to wait");
      runner.credit -= reader.rowsTaken - before;
      runner.rows += reader.rowsTaken - before;
    }
  }
}
