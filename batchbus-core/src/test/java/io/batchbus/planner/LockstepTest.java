package io.batchbus.planner;

import static io.batchbus.planner.Simulation.SECOND;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.batchbus.planner.Simulation.Reader;
import io.batchbus.planner.plan.Action;
import io.batchbus.planner.plan.Plan;
import java.util.List;
import java.util.Optional;
import org.junit.jupiter.api.Test;

/** A pass is 100 blocks of 4 rows, the buffer is 2 blocks, and the join window 10. */
class LockstepTest {
  private Simulation stream = stream(Plan.Passes.SHUFFLED, 64, 16);

  private static Simulation stream(Plan.Passes passes, int maxBlocks, int maxReplayBlocks) {
    return new Simulation(
        new Plan(
            400,
            4,
            passes,
            true,
            1,
            Plan.Cutting.ROWS,
            maxBlocks,
            1,
            2,
            0.1,
            60 * SECOND,
            Optional.empty()),
        maxReplayBlocks);
  }

  private Reader started(boolean joinsNow) {
    Reader reader = stream.attach(4, joinsNow);
    reader.begin();
    return reader;
  }

  @Test
  void nothingIsPreparedUntilSomebodyAsks() {
    Reader reader = stream.attach(4, false);
    stream.pass(100 * SECOND);
    assertEquals(0, stream.preparedSamples);
    reader.begin();
    assertEquals(8, stream.preparedSamples);
  }

  @Test
  void theFastConsumerStaysWithinTheBufferOfTheSlowOne() {
    Reader fast = started(false);
    Reader slow = started(false);
    assertEquals(2, stream.runToEnd(fast));
    stream.run(1, slow);
    assertEquals(1, stream.runToEnd(fast));
  }

  @Test
  void aNewcomerInTheWindowIsReplayedTheStartWhileTheOthersWait() {
    Reader first = started(false);
    stream.run(10, first);
    Reader second = started(false);
    assertEquals(2, stream.runToEnd(first), "only what was in its buffer");
    stream.runToEnd(first, second);
    assertEquals(first.epochs, second.epochs);
    assertEquals(400, stream.preparedSamples);
  }

  @Test
  void aReplayThatWasNotKeptIsPreparedAgain() {
    stream = stream(Plan.Passes.SHUFFLED, 64, 0);
    Reader first = started(false);
    stream.run(10, first);
    Reader second = started(false);
    stream.runToEnd(first, second);
    assertEquals(first.epochs, second.epochs);
    assertTrue(stream.preparedSamples > 400 && stream.preparedSamples <= 400 + 4 * (10 + 2));
  }

  @Test
  void aLateNewcomerWaitsForTheNextEpochAndHaltsNobody() {
    Reader first = started(false);
    stream.run(11, first);
    Reader second = started(false);
    for (int i = 0; i < 80; i++) {
      stream.pass(5 * SECOND);
      assertEquals(1, stream.run(1, second, first));
    }
    assertEquals(List.of(), second.samples);
    stream.runToEnd(first);
    first.begin();
    stream.runToEnd(first, second);
    assertEquals(List.of(first.epochs.get(1)), second.epochs);
    assertNotEquals(first.epochs.get(0), first.epochs.get(1));
    assertEquals(800, stream.preparedSamples);
  }

  @Test
  void aNewcomerThatJoinsNowSharesTheRestAndThenGetsTheStart() {
    Reader first = started(false);
    stream.run(30, first);
    Reader second = started(true);
    stream.runToEnd(first, second);
    assertEquals(
        first.epochs.getFirst().subList(120, 400), second.epochs.getFirst().subList(0, 280));
    assertTrue(stream.preparedSamples <= 400 + 120);
  }

  @Test
  void aNewcomerThatJoinsAnUnshuffledStreamNowStillGetsItsOrder() {
    stream = stream(Plan.Passes.ORDERED, 64, 16);
    Reader first = started(false);
    stream.run(30, first);
    assertEquals(100, stream.runToEnd(started(true)));
  }

  @Test
  void betweenItsPassesAConsumerDelaysOnlyTheStartOfTheNextEpoch() {
    Reader busy = started(false);
    Reader other = started(false);
    stream.runToEnd(busy, other);
    other.begin();
    assertEquals(2, stream.runToEnd(other));
    stream.pass(59 * SECOND);
    assertEquals(0, stream.runToEnd(other));
    stream.pass(SECOND);
    assertEquals(98, stream.runToEnd(other));
    busy.begin();
    stream.runToEnd(busy);
    assertEquals(other.epochs, busy.epochs, "it has not lost its place");
  }

  @Test
  void aFrozenConsumerIsLeftBehindWithinSecondsAndSharesAgainOnceItHasCaughtUp() {
    Reader frozen = started(false);
    Reader other = started(false);
    frozen.frozen = true;
    stream.runToEnd(other);
    stream.pass(3 * SECOND);
    assertEquals(List.of(new Action.LeftBehind(frozen.id, true)), stream.warnings);
    stream.run(48, other);
    frozen.frozen = false;
    stream.pass(1);
    stream.runToEnd(frozen, frozen, frozen, frozen, other);
    assertEquals(other.epochs, frozen.epochs);
    assertTrue(stream.preparedSamples < 400 + 4 * 70, "prepared " + stream.preparedSamples);
  }

  @Test
  void consumersOfEqualSpeedThatWereSeparatedShareAgainFromTheNextEpoch() {
    Reader paused = started(false);
    Reader other = started(false);
    stream.runToEnd(other);
    stream.pass(60 * SECOND);
    stream.run(40, other);
    while (other.reading) {
      stream.run(2, other, paused);
    }
    other.begin();
    stream.runToEnd(other, paused);
    long before = stream.preparedSamples;
    paused.begin();
    stream.runToEnd(other, paused);
    assertEquals(other.epochs, paused.epochs);
    assertEquals(400, stream.preparedSamples - before);
  }

  @Test
  void jobsThatReachTheirFirstValidationApartStallBrieflyAndShareTheLaterOnes() {
    stream = stream(Plan.Passes.IDENTICAL, 64, 16);
    Reader second = stream.attach(4, false);
    Reader first = started(false);
    for (Reader reader : List.of(first, second)) {
      if (!reader.reading) {
        reader.begin();
      }
      stream.runToEnd(reader);
      stream.pass(2 * SECOND);
      assertEquals(98, stream.runToEnd(reader));
    }
    for (int epoch = 0; epoch < 3; epoch++) {
      first.begin();
      stream.runToEnd(first);
      stream.pass(10 * SECOND);
      second.begin();
      stream.runToEnd(first, second);
    }
    assertEquals(5 * 400, stream.preparedSamples);
    assertEquals(List.of(), stream.warnings);
  }

  @Test
  void aConsumerThatHoldsItsWholeBatchGoesOnWhenThePoolCannotGrow() {
    stream = new Simulation(stream.plan, 16, 12);
    Reader reader = stream.attach(400, false);
    reader.begin();
    hoardAnEpoch(reader);
    assertEquals(10, reader.held.size());
  }

  private void hoardAnEpoch(Reader reader) {
    while (reader.reading) {
      stream.preparing.stream().toList().forEach(_ -> stream.finishPreparing(0));
      assertTrue(reader.take(true));
    }
  }

  @Test
  void aConsumerThatNeverStartsCostsTheOthersTwoSeconds() {
    stream.attach(4, false);
    Reader reader = started(false);
    assertEquals(2, stream.runToEnd(reader));
    stream.pass(2 * SECOND);
    assertEquals(98, stream.runToEnd(reader));
  }

  @Test
  void aReplayThatCrawlsEndsAtTheStallTimeout() {
    Reader first = started(false);
    stream.run(10, first);
    Reader crawler = started(false);
    stream.runToEnd(first);
    for (int i = 0; i < 3; i++) {
      stream.run(1, crawler);
      stream.pass(20 * SECOND);
    }
    assertEquals(88, stream.runToEnd(first));
  }

  @Test
  void hoardersCannotPinTheWholePool() {
    stream = stream(Plan.Passes.SHUFFLED, 8, 0);
    Reader hoarder = started(false);
    hoardAnEpoch(hoarder);
    assertEquals(4, hoarder.held.size());
  }

  @Test
  void aConsumerIsToldWhenFrozenOnesHoldAllMemory() {
    stream = stream(Plan.Passes.SHUFFLED, 4, 0);
    for (int i = 0; i < 4; i++) {
      Reader reader = started(false);
      stream.pass(3 * SECOND);
      assertEquals(20, stream.run(20, reader));
      reader.frozen = true;
    }
    Reader last = started(false);
    stream.pass(3 * SECOND);
    stream.pass(60 * SECOND);
    assertTrue(last.starved);
  }

  @Test
  void aConsumerCannotReleaseWhatItDoesNotHold() {
    Reader reader = started(false);
    assertThrows(IllegalArgumentException.class, () -> stream.planner.release(reader.id, 0));
    assertThrows(IllegalArgumentException.class, () -> stream.planner.took(reader.id, 1));
    assertEquals(100, stream.runToEnd(reader));
  }
}
