package io.batchbus.planner;

import static io.batchbus.planner.Simulation.SECOND;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.batchbus.planner.Simulation.Reader;
import io.batchbus.planner.plan.Action;
import io.batchbus.planner.plan.Plan;
import java.util.List;
import java.util.Optional;
import org.junit.jupiter.api.Test;

/** A pass is 100 batches, the buffer is 2, and the join window 10. */
class SequentialPaceTest {
  private static final Plan PLAN =
      new Plan(
          100,
          1,
          Plan.Passes.SEQUENTIAL,
          true,
          1,
          Plan.Cutting.ROWS,
          64,
          1,
          2,
          0.1,
          60 * SECOND,
          Optional.empty());

  private Simulation stream = new Simulation(PLAN, 16);

  private Reader started(boolean joinsNow) {
    Reader reader = stream.attach(1, joinsNow);
    reader.begin();
    return reader;
  }

  @Test
  void nothingIsMadeUntilSomebodyAsks() {
    stream.attach(1, false);
    stream.pass(100 * SECOND);
    assertEquals(0, stream.preparedSamples);
  }

  @Test
  void aNewcomerInTheWindowIsReplayedTheStart() {
    Reader first = started(false);
    stream.run(10, first);
    Reader second = started(false);
    stream.runToEnd(first, second);
    assertEquals(List.of(0L), second.passes);
    assertEquals(100, stream.preparedSamples);
  }

  @Test
  void theWindowClosesWhenTheReplayIsFull() {
    stream = new Simulation(PLAN, 3);
    Reader first = started(false);
    stream.run(5, first);
    Reader second = started(false);
    stream.runToEnd(first, second);
    assertEquals(List.of(1L), second.passes);
  }

  @Test
  void aLateOneWaitsForTheNextPassOrStartsNow() {
    Reader first = started(false);
    stream.run(50, first);
    Reader waiting = started(false);
    Reader eager = started(true);
    stream.runToEnd(first, eager);
    assertTrue(eager.epochs.getFirst().size() <= 50);
    first.begin();
    eager.begin();
    stream.runToEnd(first, waiting, eager);
    assertEquals(List.of(1L), waiting.passes);
    assertEquals(200, stream.preparedSamples);
  }

  @Test
  void oneThatStallsInAPassFallsBehindAtTheTimeOut() {
    Reader fast = started(false);
    Reader slow = started(false);
    stream.runToEnd(fast);
    stream.pass(59 * SECOND);
    assertEquals(0, stream.runToEnd(fast));
    stream.pass(SECOND);
    stream.runToEnd(fast);
    assertEquals(List.of(new Action.FellBehind(slow.id)), stream.warnings);
    assertEquals(1, fast.epochs.size());
  }

  @Test
  void oneThatIsAwayBetweenPassesKeepsItsPlaceUntilTheTimeOutAndThenOnlyWaits() {
    Reader prompt = started(false);
    Reader away = started(false);
    stream.runToEnd(prompt, away);
    prompt.begin();
    assertEquals(2, stream.runToEnd(prompt));
    stream.pass(59 * SECOND);
    away.begin();
    stream.runToEnd(prompt, away);
    assertEquals(prompt.passes, away.passes);

    prompt.begin();
    stream.runToEnd(prompt);
    stream.pass(60 * SECOND);
    stream.run(50, prompt);
    away.begin();
    stream.runToEnd(prompt, away);
    assertEquals(List.of(new Action.LeftBehind(away.id, false)), stream.warnings);
    assertEquals(List.of(0L, 1L, 3L), away.passes);
  }

  @Test
  void oneThatIsBusyOnALongerStreamIsNotWaitedFor() {
    Reader validating = started(false);
    Reader training = started(false);
    stream.runToEnd(validating, training);
    stream.planner.heard(training.id, true);
    validating.begin();
    stream.runToEnd(validating);
    stream.pass(2 * SECOND);
    stream.runToEnd(validating);
    assertEquals(2, validating.epochs.size());
  }

  @Test
  void aPassThatEverybodyAbandonsIsGivenUp() {
    Reader reader = started(false);
    stream.run(3, reader);
    reader.end(false);
    reader.begin();
    stream.runToEnd(reader);
    assertEquals(1, reader.epochs.size());
    assertTrue(stream.preparedSamples <= 105);
  }
}
