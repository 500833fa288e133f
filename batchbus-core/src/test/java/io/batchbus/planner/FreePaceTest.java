package io.batchbus.planner;

import static io.batchbus.planner.Simulation.SECOND;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.batchbus.planner.Simulation.Reader;
import io.batchbus.planner.plan.Plan;
import io.batchbus.source.Pieces;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.IntPredicate;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class FreePaceTest {
  private static final Optional<BitSet> ALL = Optional.empty();

  static Plan plan(int samples, int rowsPerBlock, Plan.Passes passes, long seed) {
    return new Plan(
        samples,
        rowsPerBlock,
        passes,
        false,
        seed,
        Plan.Cutting.ROWS,
        1024,
        1,
        2,
        0,
        60 * SECOND,
        Optional.empty());
  }

  private static Optional<BitSet> subset(int size, IntPredicate chosen) {
    BitSet bits = new BitSet();
    IntStream.range(0, size).filter(chosen).forEach(bits::set);
    return Optional.of(bits);
  }

  private static Reader started(Simulation stream, Optional<BitSet> subset) {
    Reader reader = stream.attach(4, false, subset);
    reader.begin();
    return reader;
  }

  private static void assertAtMost(double most, double ratio) {

    assertTrue(ratio <= most, "it prepared %.3f times what the fastest took".formatted(ratio));
  }

  @Test
  void windowsGetOtherPiecesEachEpochBesideOtherConsumers() {
    int[] starts = IntStream.rangeClosed(0, 80).map(piece -> 10 * piece).toArray();
    Plan plan = plan(800, 4, Plan.Passes.SHUFFLED, 1).with(Optional.of(new Pieces(starts, 4)));
    Simulation stream = new Simulation(plan, 8);
    Reader[] readers = {stream.attach(4, false), stream.attach(4, false)};
    for (int epoch = 0; epoch < 3; epoch++) {
      Stream.of(readers).forEach(Reader::begin);
      stream.runToEnd(readers);
    }
    assertAtMost(1.05, stream.preparedSamples / 2400.0);
    for (int epoch = 1; epoch < 3; epoch++) {
      Set<List<Long>> again = neighbouringPieces(readers[0].epochs.get(epoch));
      int pairs = again.size();
      again.retainAll(neighbouringPieces(readers[0].epochs.get(epoch - 1)));
      assertTrue(pairs < 400, "the windows have blurred into " + pairs + " pairs of pieces");
      assertTrue(again.size() < pairs / 4, again.size() + " of " + pairs + " pairs met again");
    }
  }

  @Test
  void epochsDifferBesideAnIdleConsumerForWhichEveryBlockIsKept() {
    Simulation stream = new Simulation(plan(800, 4, Plan.Passes.SHUFFLED, 1), 512);
    stream.attach(4, false);
    Reader reader = stream.attach(4, false);
    for (int epoch = 0; epoch < 2; epoch++) {
      reader.begin();
      stream.runToEnd(reader);
    }
    Set<Long> firstHalf = new HashSet<>(reader.epochs.getFirst().subList(0, 400));
    firstHalf.retainAll(reader.epochs.getLast().subList(0, 400));
    assertEquals(200, firstHalf.size(), 30);
  }

  private static Set<List<Long>> neighbouringPieces(List<Long> epoch) {
    return IntStream.range(1, epoch.size())
        .mapToObj(row -> List.of(epoch.get(row - 1) / 10, epoch.get(row) / 10))
        .filter(pair -> !pair.getFirst().equals(pair.getLast()))
        .collect(Collectors.toCollection(HashSet::new));
  }

  @Test
  void equalConsumersThatJoinAtDifferentTimesShareNearlyEverything() {
    for (int count : List.of(8, 64)) {
      Race race = new Race(10_000);
      IntStream.range(0, count).forEach(number -> race.add(1, number * 900L / count, ALL));
      assertAtMost(1.05, race.run(4000));
    }
  }

  @Test
  void recipesOfAnySpeedShareTheDecodingAndLittleIsMadeInVain() {
    for (double[] speeds : new double[][] {{1, 1, 1, 1}, {1, 0.5}, {1, 0.8, 0.5, 0.2}, {1, 0.01}}) {
      Race race = new Race(10_000);
      race.stream.recipes = speeds.length;
      IntStream.range(0, speeds.length).forEach(n -> race.add(speeds[n], 100L * n, ALL));
      assertAtMost(1.1, race.run(6000));
      assertAtMost(1.03, (double) race.stream.preparedSamples / race.rowsTaken());
    }
  }

  @Test
  void slowerConsumersRideOnTheFastest() {
    Race race = new Race(10_000).add(1, 0, ALL).add(0.8, 100, ALL).add(0.6, 250, ALL);
    assertAtMost(1.15, race.add(0.3, 400, ALL).run(4000));
  }

  @Test
  void fiveFoldsPrepareTheDatasetAboutOnceInEachEpoch() {
    Race race = new Race(10_000);
    IntStream.range(0, 5).forEach(fold -> race.add(1, 0, subset(10_000, n -> n % 5 != fold)));
    assertAtMost(1.1 / 0.8, race.run(2500));
  }

  @Test
  void aPausedConsumerWithOtherSamplesCostsOnlyABoundedAmount() {
    Race race = new Race(10_000).add(1, 0, subset(10_000, n -> n < 500));
    assertAtMost(1.02, race.add(0, 0, subset(10_000, n -> n >= 500)).run(3000));
  }

  @Test
  void onlySamplesThatSomebodyWantsArePrepared() {
    for (Plan.Passes passes : List.of(Plan.Passes.SHUFFLED, Plan.Passes.ORDERED)) {
      Simulation stream = new Simulation(plan(1_000_000, 4, passes, 1), 8);
      Reader reader = started(stream, subset(1_000_000, n -> n % 200_000 == 7));
      stream.runToEnd(reader);
      assertEquals(List.of(1, 5L), List.of(reader.epochs.size(), stream.preparedSamples));
    }
  }

  @Test
  void consumersOfAnUnshuffledStreamShareWhileTheyAreClose() {
    Simulation stream = new Simulation(plan(400, 4, Plan.Passes.ORDERED, 1), 16);
    Reader first = started(stream, ALL);
    Reader second = stream.attach(4, false);
    stream.run(10, first);
    second.begin();
    stream.runToEnd(first, second);
    assertEquals(400, stream.preparedSamples);
  }

  @Test
  void aLoneConsumerGetsTheOrderOfLockstep() {
    List<List<List<Long>>> orders = new ArrayList<>();
    for (boolean lockstep : List.of(true, false)) {
      Simulation stream =
          new Simulation(
              new Plan(
                  50,
                  4,
                  Plan.Passes.SHUFFLED,
                  lockstep,
                  7,
                  Plan.Cutting.ROWS,
                  64,
                  1,
                  2,
                  0,
                  SECOND,
                  Optional.empty()),
              4);
      Reader reader = stream.attach(lockstep ? 3 : 30, false);
      for (int epoch = 0; epoch < 3; epoch++) {
        reader.begin();
        stream.runToEnd(reader);
      }
      assertEquals(List.of(0L, 1L, 2L), reader.passes);
      orders.add(reader.epochs);
    }
    assertEquals(orders.get(0), orders.get(1));
  }

  @Test
  void newSamplesJoinOnlyTheEpochsThatBeginAfterThem() {
    for (Plan.Passes passes : List.of(Plan.Passes.SHUFFLED, Plan.Passes.ORDERED)) {
      Simulation stream = new Simulation(plan(40, 4, passes, 1), 4);
      Reader early = started(stream, ALL);
      stream.run(3, early);
      stream.grow(50);
      Reader late = started(stream, ALL);
      stream.runToEnd(early, late);
      early.begin();
      stream.runToEnd(early);
      assertEquals(List.of(40, 50), early.epochs.stream().map(List::size).toList());
      assertEquals(50, late.epochs.getFirst().size());
    }
  }

  /**
   * A slow latecomer shares half of its subset with a fast consumer, which is where a planner is
   * tempted to put shared samples first. Each of its samples must be as likely at each place.
   */
  @Test
  void everyOrderIsUniformWithSubsetsAndUnequalSpeeds() {
    int groups = 24;
    int perGroup = 10;
    int size = groups * perGroup;
    int rounds = 1500;
    long[][][] counts = new long[2][groups][groups];
    for (int seed = 0; seed < rounds; seed++) {
      Simulation stream = new Simulation(plan(2 * size, 8, Plan.Passes.SHUFFLED, seed), 4);
      Reader fast = started(stream, subset(2 * size, n -> n >= size / 2));
      stream.run(12, fast);
      Reader slow = started(stream, subset(2 * size, n -> n < size));
      while (slow.epochs.size() < 2) {
        Stream.of(fast, slow).filter(reader -> !reader.reading).forEach(Reader::begin);
        stream.run(3, fast);
        stream.run(1, slow);
      }
      for (int epoch = 0; epoch < 2; epoch++) {
        for (int place = 0; place < size; place++) {
          counts[epoch][slow.epochs.get(epoch).get(place).intValue() / perGroup][
              place / perGroup]++;
        }
      }
    }
    double expected = (double) rounds * perGroup / groups;
    for (long[][] table : counts) {
      double chiSquared =
          Stream.of(table)
              .flatMapToLong(LongStream::of)
              .mapToDouble(count -> Math.pow(count - expected, 2) / expected)
              .sum();
      // For random permutations its mean is 531, and its deviation 33.
      assertTrue(chiSquared < 531 + 3 * 33, "chi squared is " + chiSquared);
    }
  }
}
