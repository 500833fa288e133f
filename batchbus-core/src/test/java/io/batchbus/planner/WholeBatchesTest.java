package io.batchbus.planner;

import static io.batchbus.planner.Simulation.SECOND;
import static io.batchbus.planner.plan.Plan.Cutting.WHOLE;
import static io.batchbus.planner.plan.Plan.Cutting.WHOLE_DROPPING_LAST;
import static io.batchbus.planner.plan.Plan.Passes.ORDERED;
import static io.batchbus.planner.plan.Plan.Passes.SHUFFLED;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.batchbus.planner.Simulation.Reader;
import io.batchbus.planner.plan.Plan;
import java.util.BitSet;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;

/** Blocks that are collated batches. The simulation checks that none is cut, or short too early. */
class WholeBatchesTest {
  private static final Optional<BitSet> ALL = Optional.empty();

  private static Plan plan(int samples, int rows, Plan.Passes passes, Plan.Cutting cutting) {
    return new Plan(
        samples, rows, passes, false, 1, cutting, 1024, 2, 2, 0, 60 * SECOND, Optional.empty());
  }

  private static Reader started(Simulation stream) {
    Reader reader = stream.attach(4, false);
    reader.begin();
    return reader;
  }

  private static List<Long> range(long end) {
    return LongStream.range(0, end).boxed().toList();
  }

  @Test
  void aLateConsumerStartsAtOnceAndOnlyItsLastBatchIsShort() {
    for (Plan.Passes passes : List.of(SHUFFLED, ORDERED)) {
      Simulation stream = new Simulation(plan(103, 4, passes, WHOLE), 4);
      Reader early = started(stream);
      stream.run(15, early);
      Reader late = started(stream);
      assertEquals(11 + 26, stream.runToEnd(early, late));
      assertEquals(range(103), late.epochs.getFirst().stream().sorted().toList());
    }
  }

  @Test
  void fourEqualConsumersCostAboutAsMuchAsOne() {
    for (Plan.Cutting cutting : List.of(WHOLE, WHOLE_DROPPING_LAST)) {
      for (int gap : List.of(0, 5, 140)) {
        Race race = new Race(plan(10_007, 16, SHUFFLED, cutting));
        IntStream.range(0, 4).forEach(number -> race.add(1, (long) number * gap, ALL));
        double ratio = race.run(6000);
        assertTrue(ratio <= 1.1, "%s, %d ticks apart: %.3f".formatted(cutting, gap, ratio));
      }
    }
  }

  @Test
  void closeConsumersOfAnUnshuffledStreamShareTheShortBatchToo() {
    Simulation stream = new Simulation(plan(103, 4, ORDERED, WHOLE), 4);
    stream.runToEnd(started(stream), started(stream));
    assertEquals(103, stream.preparedSamples);
  }

  @Test
  void aConsumerOfASubsetGetsFullBatchesOfItsOwnSamples() {
    BitSet odd = new BitSet();
    IntStream.range(0, 50).forEach(n -> odd.set(2 * n + 1));
    for (Plan.Passes passes : List.of(SHUFFLED, ORDERED)) {
      Simulation stream = new Simulation(plan(100, 4, passes, WHOLE), 4);
      Reader all = started(stream);
      Reader some = stream.attach(4, false, Optional.of(odd));
      some.begin();
      assertEquals(25 + 13, stream.runToEnd(all, some));
    }
  }

  @Test
  void theShortBatchIsNeitherPreparedNorOfferedIfItIsDropped() {
    Simulation stream = new Simulation(plan(103, 4, ORDERED, WHOLE_DROPPING_LAST), 4);
    Reader reader = started(stream);
    stream.runToEnd(reader);
    assertEquals(List.of(range(100)), reader.epochs);
    assertEquals(100, stream.preparedSamples);
  }

  @Test
  void aShuffledStreamDropsOtherSamplesInEachEpoch() {
    Simulation stream = new Simulation(plan(23, 4, SHUFFLED, WHOLE_DROPPING_LAST), 4);
    List<Reader> readers = List.of(stream.attach(4, false), stream.attach(4, false));
    for (int epoch = 0; epoch < 6; epoch++) {
      readers.forEach(Reader::begin);
      assertEquals(10, stream.runToEnd(readers.toArray(Reader[]::new)));
    }
    for (Reader reader : readers) {
      Set<Long> seen = new HashSet<>();
      reader.epochs.forEach(seen::addAll);
      assertEquals(23, seen.size());
    }
  }

  @Test
  void aResumedEpochHasTheRestOfItsBatches() {
    for (Plan.Cutting cutting : List.of(WHOLE, WHOLE_DROPPING_LAST)) {
      Simulation stream = new Simulation(plan(103, 4, SHUFFLED, cutting), 4);
      Reader reader = started(stream);
      stream.run(6, reader);
      stream.crash();
      assertEquals(cutting == WHOLE ? 20 : 19, stream.runToEnd(reader));
      assertEquals(1, reader.epochs.size());
    }
  }

  @Test
  void anEpochWithoutAFullBatchIsEmptyAndStarvesNobody() {
    Simulation stream = new Simulation(plan(3, 4, SHUFFLED, WHOLE_DROPPING_LAST), 4);
    Reader reader = started(stream);
    stream.pass(61 * SECOND);
    stream.pass(61 * SECOND);
    assertEquals(List.of(List.of()), reader.epochs);
    assertEquals(0, stream.preparedSamples);
    assertFalse(reader.starved);
  }

  @Test
  void lockstepWouldCutBatchesAndIsRefused() {
    assertThrows(
        IllegalArgumentException.class,
        () -> new Plan(9, 4, SHUFFLED, true, 1, WHOLE, 16, 1, 2, 0, SECOND, Optional.empty()));
  }
}
