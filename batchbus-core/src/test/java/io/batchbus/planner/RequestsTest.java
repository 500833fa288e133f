package io.batchbus.planner;

import static io.batchbus.planner.Simulation.SECOND;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.batchbus.planner.RequestSimulation.Job;
import io.batchbus.planner.plan.Demand;
import io.batchbus.planner.plan.Plan;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.SplittableRandom;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** Streams whose consumers request each of their batches. */
class RequestsTest {
  private static Plan plan(int maxBlocks, int buffer) {
    return new Plan(
        1,
        1,
        Plan.Passes.REQUESTED,
        false,
        1,
        Plan.Cutting.ROWS,
        maxBlocks,
        1,
        buffer,
        0,
        SECOND,
        Optional.empty());
  }

  private static List<List<Long>> batches(long from, long to) {
    return LongStream.range(from, to).mapToObj(n -> List.of(n, n + 1000)).toList();
  }

  private final RequestSimulation stream = new RequestSimulation(plan(64, 2), 8);

  @Test
  void equalRequestsArePreparedOnceWithThePassOfTheFirst() {
    Job first = stream.attach(1).begin(5, batches(0, 100));
    Job second = stream.attach(1).begin(9, batches(0, 100));
    for (int step = 0; step < 100; step++) {
      first.read(1);
      second.read(1);
    }
    assertEquals(100, stream.prepared);
    assertEquals(Set.of(5L), second.passes());
  }

  @Test
  void theSameSamplesInAnotherOrderAreAnotherBatch() {
    stream.attach(1).begin(0, List.of(List.of(1L, 2L)));
    stream.attach(1).begin(0, List.of(List.of(2L, 1L))).read(1);
    assertEquals(2, stream.prepared);
  }

  @Test
  void aBatchThatComesAgainIsPreparedAnew() {
    stream.attach(1).begin(0, List.of(List.of(1L), List.of(1L))).read(2);
    assertEquals(2, stream.prepared);
  }

  @Test
  void aLateConsumerSharesOnlyAsFarBackAsBlocksAreKept() {
    Job ahead = stream.attach(1).begin(0, batches(0, 100));
    Job close = stream.attach(1);
    ahead.read(8);
    close.begin(0, batches(0, 100));
    for (int step = 8; step < 100; step++) {
      ahead.read(1);
      close.read(1);
    }
    close.read(8);
    assertEquals(100, stream.prepared);
    stream.attach(1).begin(0, batches(0, 100)).read(100);
    assertEquals(200, stream.prepared);
  }

  @Test
  void aPausedConsumerMakesThePoolGrowOnlySoFar() {
    stream.attach(1).begin(0, batches(500, 600));
    stream.attach(1).begin(0, batches(0, 400)).read(400);
    assertTrue(stream.blocksUsed() <= 20, stream.blocksUsed() + " blocks");
  }

  @Test
  void itsBufferCountsBatchesWhateverTheirSize() {
    RequestSimulation buffered = new RequestSimulation(plan(64, 5), 8);
    Job job = buffered.attach(256).begin(0, batches(0, 100));
    assertEquals(5, buffered.prepared);
    buffered.finishPreparing(0);
    assertTrue(job.take(), "a finished batch waited for the next");
  }

  @Test
  void aConsumerThatHasRequestedNothingIsNotStarved() {
    stream.attach(1).begin(0, List.of());
    for (long time = 0; time < 5 * SECOND; time += SECOND) {
      stream.planner.setTime(time);
      assertEquals(List.of(), stream.planner.plan());
    }
  }

  @Test
  void theRequestsOfAnAbandonedEpochAreForgotten() {
    Job job = stream.attach(1).begin(0, batches(0, 100));
    job.read(3);
    job.begin(1, batches(200, 210)).read(10);
    assertEquals(Set.of(1L), job.passes());
  }

  /** Two jobs with one seed and a sampler that never varies, whichever is a step ahead. */
  @Test
  void aJobThatIsEpochsBehindAnotherMakesNeitherRepeatAnAugmentation() {
    for (boolean isLateOneAhead : List.of(false, true)) {
      RequestSimulation shared = new RequestSimulation(plan(64, 2), 8);
      Job early = shared.attach(1);
      early.begin(0, batches(0, 20)).read(20);
      early.begin(1, batches(0, 20)).read(20);
      Job late = shared.attach(1);
      for (int epoch = 0; epoch < 3; epoch++) {
        List<Job> jobs = isLateOneAhead ? List.of(late, early) : List.of(early, late);
        for (Job job : jobs) {
          job.begin(job.equals(early) ? epoch + 2 : epoch, batches(0, 20));
        }
        for (int step = 0; step < 20; step++) {
          jobs.forEach(job -> job.read(1));
        }
      }
      early.die();
      late.begin(3, batches(0, 20)).read(20);
      late.begin(4, batches(0, 20)).read(20);
      assertEquals(List.of(100, 100), Stream.of(early, late).map(Job::distinctBatches).toList());
    }
  }

  @Test
  void aJobThatRequestsOnePassInEveryEpochGetsIt() {
    Job job = stream.attach(1);
    job.begin(7, batches(0, 5)).read(5);
    job.begin(7, batches(0, 5)).read(5);
    assertEquals(Set.of(7L), job.passes());
  }

  @Test
  void afterARewindNothingOfTheEarlierJobIsLeft() {
    Job first = stream.attach(1).begin(1, batches(0, 5));
    first.read(5);
    first.die();
    assertTrue(stream.planner.rewind(2));
    Job second = stream.attach(1).begin(2, batches(0, 5));
    second.read(5);
    assertEquals(Set.of(2L), second.passes());
    assertFalse(stream.planner.rewind(3));
  }

  @Test
  void aRequestOutOfTurnOrOneTooManyIsRefusedAndHarmsNobody() {
    Job faulty = stream.attach(1);
    Runnable request = () -> stream.planner.request(faulty.id, 0, List.of(1L));
    assertThrows(IllegalArgumentException.class, request::run);
    faulty.begin(0, List.of());
    assertThrows(
        IllegalArgumentException.class,
        () -> LongStream.range(0, 5000).forEach(_ -> request.run()));
    faulty.die();
    stream.attach(1).begin(0, batches(0, 50)).read(50);
  }

  @Test
  void otherStreamsTakeNoRequests() {
    Plan plan = FreePaceTest.plan(10, 2, Plan.Passes.SHUFFLED, 1);
    Planner planner = new Planner(plan, new Simulation.Memory(8, 0));
    planner.attach(0, 0, 2, false, Optional.empty());
    planner.begin(0, Demand.ALL);
    assertThrows(IllegalArgumentException.class, () -> planner.request(0, 0, List.of(1L)));
  }

  @Test
  void eachGetsItsOwnBatchesInOrderWhateverTheOthersDo() {
    for (long seed = 0; seed < 500; seed++) {
      SplittableRandom random = new SplittableRandom(seed);
      Plan plan = plan(random.nextInt(Plan.MIN_BLOCKS, 24), random.nextInt(1, 4));
      RequestSimulation shared = new RequestSimulation(plan, random.nextInt(4));
      try {
        LongStream.range(0, 400).forEach(_ -> happen(shared, random));
        List.copyOf(shared.jobs.values()).forEach(Job::die);
        shared.attach(1).begin(0, batches(0, 50)).read(50);
      } catch (AssertionError | RuntimeException e) {
        throw new AssertionError("seed " + seed + ": " + e, e);
      }
    }
  }

  private static void happen(RequestSimulation stream, SplittableRandom random) {
    List<Job> jobs = List.copyOf(stream.jobs.values());
    int dice = random.nextInt(100);
    if (jobs.isEmpty() || (dice < 3 && jobs.size() < 5)) {
      stream.attach(random.nextInt(1, 9));
    } else if (dice < 40 && !stream.preparing.isEmpty()) {
      stream.finishPreparing(random.nextInt(stream.preparing.size()));
    } else if (dice == 40) {
      jobs.get(random.nextInt(jobs.size())).die();
    } else if (dice < 48) {
      List<List<Long>> wanted = random.longs(12, 0, 6).mapToObj(List::of).toList();
      jobs.get(random.nextInt(jobs.size())).begin(random.nextInt(4), wanted);
    } else {
      jobs.get(random.nextInt(jobs.size())).take();
    }
  }
}
