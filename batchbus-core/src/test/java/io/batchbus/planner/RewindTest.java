package io.batchbus.planner;

import static io.batchbus.planner.Simulation.SECOND;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.batchbus.planner.Simulation.Reader;
import io.batchbus.planner.plan.Plan;
import java.util.List;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** A job that finds nobody else starts the stream at a pass of its choice. */
class RewindTest {
  private static Plan plan(Plan.Passes passes, boolean lockstep) {
    int rows = passes == Plan.Passes.SEQUENTIAL ? 1 : 4;
    return new Plan(
        24,
        rows,
        passes,
        lockstep,
        1,
        Plan.Cutting.ROWS,
        64,
        1,
        2,
        0.5,
        60 * SECOND,
        Optional.empty());
  }

  private static void atEveryPace(Consumer<Plan> test) {
    for (Plan plan :
        List.of(
            plan(Plan.Passes.SHUFFLED, false),
            plan(Plan.Passes.ORDERED, false),
            plan(Plan.Passes.SHUFFLED, true),
            plan(Plan.Passes.ORDERED, true),
            plan(Plan.Passes.SEQUENTIAL, true))) {
      try {
        test.accept(plan);
      } catch (AssertionError e) {
        throw new AssertionError(plan + ": " + e.getMessage(), e);
      }
    }
  }

  private static Reader twoEpochs(Simulation stream, long pass) {
    assertTrue(stream.planner.rewind(pass));
    Reader reader = stream.attach(4, false);
    for (int epoch = 0; epoch < 2; epoch++) {
      reader.begin();
      stream.runToEnd(reader);
    }
    reader.die();
    return reader;
  }

  /** It leaves prepared blocks behind, and some that are still being prepared. */
  private static void dieEarly(Simulation stream, long pass) {
    assertTrue(stream.planner.rewind(pass));
    Reader reader = stream.attach(4, false);
    reader.begin();
    stream.run(1, reader);
    reader.die();
  }

  @Test
  void aJobGetsWhatANewServerWouldGiveWhateverCameBefore() {
    atEveryPace(
        plan -> {
          Reader expected = twoEpochs(new Simulation(plan, 8), 50);
          assertEquals(List.of(50L, 51L), expected.passes);
          for (long earlier : List.of(0L, 50L, 900L)) {
            Simulation stream = new Simulation(plan, 8);
            twoEpochs(stream, earlier);
            dieEarly(stream, earlier);
            Reader reader = twoEpochs(stream, 50);
            assertEquals(expected.epochs, reader.epochs);
            assertEquals(expected.passes, reader.passes);
          }
        });
  }

  @Test
  void anotherPassGivesAnotherOrder() {
    Simulation stream = new Simulation(plan(Plan.Passes.SHUFFLED, false), 8);
    assertNotEquals(twoEpochs(stream, 10).epochs, twoEpochs(stream, 20).epochs);
  }

  @Test
  void jobsThatStartTogetherGetNothingOfTheEarlierJobAndShare() {
    atEveryPace(
        plan -> {
          Simulation stream = new Simulation(plan, 8);
          dieEarly(stream, 900);
          assertTrue(stream.planner.rewind(50));
          Reader[] both = {stream.attach(4, false), stream.attach(4, false)};
          long before = stream.preparedSamples;
          for (int epoch = 0; epoch < 3; epoch++) {
            Stream.of(both).forEach(Reader::begin);
            stream.runToEnd(both);
          }
          Stream.of(both).forEach(reader -> assertEquals(50, reader.passes.getFirst()));
          assertTrue(stream.preparedSamples - before <= 3.5 * 24, "they do not share");
        });
  }

  @Test
  void itIsRefusedWhileAnotherIsAttachedAndThenChangesNothing() {
    atEveryPace(
        plan -> {
          Simulation stream = new Simulation(plan, 8);
          Reader reader = stream.attach(4, false);
          assertFalse(stream.planner.rewind(50));
          reader.begin();
          stream.runToEnd(reader);
          assertEquals(List.of(0L), reader.passes);
        });
  }

  @Test
  void aJobThatHasLeftButHoldsBlocksDoesNotPreventItAndKeepsThem() {
    atEveryPace(
        plan -> {
          Simulation stream = new Simulation(plan, 8);
          Reader holder = stream.attach(4, false);
          holder.begin();
          stream.run(1, holder);
          assertTrue(holder.take(true));
          holder.end(false);
          stream.planner.leave(holder.id);
          assertEquals(List.of(50L, 51L), twoEpochs(stream, 50).passes);
        });
  }
}
