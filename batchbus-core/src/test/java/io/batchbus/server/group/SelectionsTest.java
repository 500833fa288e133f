package io.batchbus.server.group;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.batchbus.Keep;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.Selection;
import io.batchbus.server.group.SimulatedStream.Rank;
import io.batchbus.server.group.SimulatedStream.Row;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.SplittableRandom;
import java.util.function.IntToDoubleFunction;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class SelectionsTest {
  private static Selection of(BitSet subset, float... weights) {
    return new Selection(subset, List.of(), FloatBuffer.wrap(weights));
  }

  private static BitSet range(int from, int to) {
    BitSet some = new BitSet();
    some.set(from, to);
    return some;
  }

  /** Checks an epoch against its selection. */
  private static void check(Selection selection, int size, List<Row> rows) {
    BitSet chosen = selection.hasSubset() ? selection.numbers() : range(0, size);
    assertEquals(chosen.cardinality(), rows.size());
    int[] counts = new int[size];
    rows.forEach(row -> counts[(int) row.sample()]++);
    IntToDoubleFunction weight =
        n -> !chosen.get(n) ? 0 : selection.hasWeights() ? selection.weights().get(n) : 1;
    double total = IntStream.range(0, size).mapToDouble(weight).sum();
    for (int sample = 0; sample < size; sample++) {
      double expected = weight.applyAsDouble(sample) / total * rows.size();
      assertEquals(expected, counts[sample], expected > 0 && selection.hasWeights() ? 2 : 1e-6);
    }
  }

  @Test
  void eachJobGetsItsOwnSelectionWhileOthersChangeTheirs() {
    for (int seed = 0; seed < 100; seed++) {
      SplittableRandom random = new SplittableRandom(seed);
      int size = random.nextInt(5, 120);
      List<Selection> choices = new ArrayList<>(List.of(Selection.ALL));
      for (int choice = 0; choice < 4; choice++) {
        BitSet subset = range(0, choice % 2);
        random.ints(choice % 2 * size / 3, 0, size).forEach(subset::set);
        float[] weights = new float[choice < 2 ? size : 0];
        IntStream.range(0, weights.length)
            .forEach(n -> weights[n] = n == 0 ? 1 : random.nextInt(4));
        choices.add(of(subset, weights));
      }
      try (SimulatedStream stream = new SimulatedStream(size, Optional.empty(), Set.of())) {
        List<Rank> jobs = IntStream.range(0, 3).mapToObj(_ -> stream.attach(0, 1)).toList();
        Map<Rank, Selection> selections = new HashMap<>();
        int epochs = 0;
        for (int step = 0; step < 1000; step++) {
          Rank job = jobs.get(Math.min(random.nextInt(3), random.nextInt(3)));
          if (job.hasEnded) {
            check(Objects.requireNonNull(selections.get(job)), size, job.rows);
            epochs++;
          }
          if (job.hasEnded || !selections.containsKey(job) || random.nextInt(200) == 0) {
            selections.put(job, choices.get(random.nextInt(choices.size())));
            job.select(Objects.requireNonNull(selections.get(job)));
            job.begin(job.marks, false, 0);
          }
          job.take();
          job.release();
        }
        assertTrue(epochs > 10);
      }
    }
  }

  @Test
  void aWeightedSampleComesAsOftenAsItsWeightSaysAndAnywhereInTheEpoch() {
    try (SimulatedStream stream = new SimulatedStream(20, Optional.empty(), Set.of())) {
      float[] weights = new float[20];
      Arrays.fill(weights, 1);
      weights[3] = 0.1f;
      weights[4] = 1.9f;
      Rank job = stream.attach(0, 1);
      job.select(of(new BitSet(), weights));
      List<Long> all = new ArrayList<>();
      List<Long> firsts = new ArrayList<>();
      for (int epoch = 0; epoch < 2000; epoch++) {
        job.begin(job.marks, false, 0);
        all.addAll(job.readAll());
        firsts.add(job.rows.getFirst().sample());
      }
      assertEquals(200, Collections.frequency(all, 3L), 50);
      assertEquals(3800, Collections.frequency(all, 4L), 50);
      assertEquals(190, Collections.frequency(firsts, 4L), 50);
    }
  }

  @Test
  void jobsWithTheSameWeightsShare() {
    try (SimulatedStream stream = new SimulatedStream(400, Optional.empty(), Set.of())) {
      float[] weights = new float[400];
      IntStream.range(0, 400).forEach(n -> weights[n] = n);
      List<Rank> jobs = List.of(stream.attach(0, 1), stream.attach(0, 1));
      jobs.forEach(job -> job.select(of(new BitSet(), weights.clone())));
      jobs.forEach(job -> job.begin(Optional.empty()));
      while (jobs.stream().anyMatch(job -> !job.hasEnded)) {
        jobs.forEach(Rank::take);
        jobs.forEach(Rank::release);
      }
      assertEquals(400, stream.preparedRows());
    }
  }

  @Test
  void aRankWithAnotherSelectionFailsItsGroup() {
    try (SimulatedStream stream = new SimulatedStream(20, Optional.empty(), Set.of())) {
      List<Rank> ranks = List.of(stream.attach(0, 2), stream.attach(1, 2));
      ranks.getLast().select(of(range(0, 5)));
      ranks.forEach(rank -> rank.begin(Optional.empty()));
      ranks.forEach(
          rank -> assertTrue(rank.failure.contains("rank 1 of a group of 2 has another subset")));
    }
  }

  @Test
  void ranksLookTogetherAndFollowRankZero() {
    try (SimulatedStream stream = SimulatedStream.growing(10)) {
      Rank zero = stream.attach(0, 2);
      Rank one = stream.attach(1, 2);
      one.look(7);
      stream.size = 15;
      assertFalse(one.looked.isPresent());
      zero.look(0);
      assertEquals(Optional.of(new Frame.Looked(15, 0, 0)), one.looked);
      zero.look(12);
      one.look(0);
      assertEquals(Optional.of(new Frame.Looked(15, 0, 12)), one.looked);
      assertEquals(one.looked, zero.looked);
      zero.look(0);
      one.die();
      assertTrue(zero.failure.contains("rank 1 of a group of 2 closed or died"));
    }
  }

  @Test
  void aRankThatNeverLooksFailsTheOthersInTime() {
    try (SimulatedStream stream = SimulatedStream.growing(10)) {
      Rank zero = stream.attach(0, 2);
      stream.attach(1, 2);
      zero.look(0);
      stream.run(SimulatedStream.STALL_TIMEOUT);
      assertTrue(zero.failure.contains("rank 1"));
    }
  }

  @Test
  void aTrainingSetIsCutToItsLimitInTheWayAskedFor() {
    try (SimulatedStream stream = SimulatedStream.growing(1000)) {
      Rank job = stream.attach(0, 1);
      List<Integer> bounds = List.of(100, 110, 400, 1000);
      assertEquals(range(100, 1000), job.pick(new Frame.Pick(bounds, 900, Keep.UNIFORM, 0)));
      assertEquals(range(790, 1000), job.pick(new Frame.Pick(bounds, 210, Keep.NEWEST, 0)));
      BitSet byTrigger = job.pick(new Frame.Pick(bounds, 210, Keep.BY_TRIGGER, 0));
      assertEquals(
          List.of(10, 100, 100),
          IntStream.range(0, 3)
              .mapToObj(n -> byTrigger.get(bounds.get(n), bounds.get(n + 1)).cardinality())
              .toList());
      BitSet byLabel = job.pick(new Frame.Pick(bounds, 210, Keep.BY_LABEL, 0));
      IntStream.range(0, 10)
          .forEach(
              label -> assertEquals(21, byLabel.stream().filter(n -> n % 10 == label).count()));
      BitSet uniform = job.pick(new Frame.Pick(bounds, 450, Keep.UNIFORM, 0));
      assertEquals(450, uniform.cardinality());
      assertEquals(225, uniform.get(100, 550).cardinality(), 30);
      assertEquals(uniform, job.pick(new Frame.Pick(bounds, 450, Keep.UNIFORM, 0)));
      assertNotEquals(uniform, job.pick(new Frame.Pick(bounds, 450, Keep.UNIFORM, 1)));
    }
  }
}
