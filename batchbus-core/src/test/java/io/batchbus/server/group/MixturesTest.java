package io.batchbus.server.group;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.batchbus.planner.shard.NodeRanks;
import io.batchbus.protocol.Frame;
import io.batchbus.server.group.SimulatedStream.Rank;
import io.batchbus.server.group.SimulatedStream.Row;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.SplittableRandom;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class MixturesTest {
  private static final Frame.Group ALONE = new Frame.Group("", 0, 1, 0);

  /** A job that checks each row as it comes, across epochs and servers. */
  private static final class Job {
    final List<Integer> sizes;
    final List<Integer> quotas;
    final List<Set<Long>> round = new ArrayList<>();
    final Set<List<Long>> augmentations = new HashSet<>();
    final int[] taken;
    Rank rank;
    long nextPass;
    int epochs;

    Job(List<Integer> sizes, List<Integer> quotas, SimulatedStream stream) {
      this.sizes = sizes;
      this.quotas = quotas;
      sizes.forEach(_ -> round.add(new HashSet<>()));
      taken = new int[sizes.size()];
      rank = attachTo(stream);
      rank.begin(new BitSet(), false, 0);
    }

    int length() {
      return quotas.stream().mapToInt(n -> n).sum();
    }

    Rank attachTo(SimulatedStream stream) {
      return stream.attach(
          ALONE, new Frame.Mixing(quotas.stream().map(n -> (double) n).toList(), length()));
    }

    void moveTo(SimulatedStream stream) {
      BitSet marks = rank.marks;
      rank = attachTo(stream);
      rank.begin(marks, IntStream.of(taken).sum() > 0, nextPass);
    }

    void step() {
      int before = rank.rows.size();
      rank.take();
      rank.release();
      rank.rows.subList(before, rank.rows.size()).forEach(this::check);
      assertEquals("", rank.failure);
      if (rank.hasEnded) {
        assertEquals(quotas, IntStream.of(taken).boxed().toList());
        epochs++;
        startAnother();
      }
    }

    void startAnother() {
      Arrays.fill(taken, 0);
      rank.begin(rank.marks, false, 0);
    }

    private void check(Row row) {
      int source = sourceOf(row.sample(), sizes);
      assertTrue(
          round.get(source).add(row.sample()), "a sample comes again before its source is through");
      if (round.get(source).size() == sizes.get(source)) {
        round.get(source).clear();
      }
      assertTrue(augmentations.add(List.of(row.pass(), row.ticket())), "a row comes twice alike");
      nextPass = Math.max(nextPass, row.pass() + 1);
      taken[source]++;
      double done = IntStream.of(taken).sum();
      for (int each = 0; each < taken.length; each++) {
        assertEquals(
            done * quotas.get(each) / length(), taken[each], Math.max(1, taken.length - 1));
      }
    }
  }

  private static int sourceOf(long sample, List<Integer> sizes) {
    int source = 0;
    for (long rest = sample; rest >= sizes.get(source); source++) {
      rest -= sizes.get(source);
    }
    return source;
  }

  @Test
  void sharesAreExactAndEvenAndNoSampleRepeatsEarlyWhateverHappens() {
    for (int seed = 0; seed < 150; seed++) {
      SplittableRandom random = new SplittableRandom(seed);
      List<Integer> sizes = random.ints(random.nextInt(1, 5), 1, 80).boxed().toList();
      SimulatedStream stream = SimulatedStream.mixing(sizes, Optional.empty());
      List<Job> jobs = new ArrayList<>();
      for (int step = 0; step < 600; step++) {
        int event = random.nextInt(100);
        if (jobs.isEmpty() || (event < 2 && jobs.size() < 4)) {
          List<Integer> quotas = new ArrayList<>(random.ints(sizes.size(), 0, 50).boxed().toList());
          quotas.set(0, quotas.getFirst() + 1);
          jobs.add(new Job(sizes, quotas, stream));
        } else if (event == 2) {
          jobs.remove(random.nextInt(jobs.size())).rank.die();
        } else if (event == 3) {
          jobs.get(random.nextInt(jobs.size())).startAnother();
        } else if (event == 4) {
          stream.close();
          stream = SimulatedStream.mixing(sizes, Optional.empty());
          for (Job job : jobs) {
            job.moveTo(stream);
          }
        } else {
          jobs.get(Math.min(random.nextInt(jobs.size()), random.nextInt(jobs.size()))).step();
        }
      }
      stream.close();
    }
  }

  @Test
  void jobsWithOtherSharesPrepareLittleMoreThanTheLargerShareOfEachSource() {
    for (List<Integer> sizes : List.of(List.of(1000, 1000), List.of(20_000, 300))) {
      try (SimulatedStream stream = SimulatedStream.mixing(sizes, Optional.empty())) {
        List<Job> jobs =
            List.of(
                new Job(sizes, List.of(1400, 600), stream),
                new Job(sizes, List.of(1000, 1000), stream));
        while (jobs.stream().anyMatch(job -> job.epochs < 10)) {
          Collections.min(jobs, Comparator.comparingInt(job -> job.augmentations.size())).step();
        }
        assertEquals(1.25, (double) stream.preparedRows() / 20_000, 0.06);
      }
    }
  }

  @Test
  void aloneAJobResumesWithTheVeryRowsThatItWouldHaveHad() {
    List<Integer> sizes = List.of(40, 9);
    Frame.Mixing mixing = new Frame.Mixing(List.of(1.0, 1.0), 70);
    try (SimulatedStream first = SimulatedStream.mixing(sizes, Optional.empty());
        SimulatedStream second = SimulatedStream.mixing(sizes, Optional.empty())) {
      Rank whole = first.attach(ALONE, mixing);
      whole.begin(new BitSet(), false, 0);
      IntStream.range(0, 6).forEach(_ -> whole.take());
      Rank resumed = second.attach(ALONE, mixing);
      resumed.begin(whole.marks, true, 0);
      int had = whole.rows.size();
      whole.readAll();
      resumed.readAll();
      assertEquals(whole.rows.subList(had, 70), resumed.rows);
    }
  }

  @Test
  void nodesTogetherTakeTheSharesAndEachHasAllSources() {
    List<Integer> sizes = List.of(300, 45);
    List<List<List<Long>>> byNode = new ArrayList<>();
    for (int node = 0; node < 2; node++) {
      try (SimulatedStream stream =
          SimulatedStream.mixing(sizes, Optional.of(new NodeRanks(node, 1, 2, false)))) {
        Rank rank = stream.attach(ALONE, new Frame.Mixing(List.of(1.0, 1.0), 60));
        byNode.add(new ArrayList<>());
        for (int epoch = 0; epoch < 3; epoch++) {
          rank.begin(new BitSet(), false, epoch);
          byNode.getLast().add(rank.readAll());
          assertEquals(15, rank.rows.stream().filter(row -> row.sample() < 300).count(), 9);
        }
      }
    }
    Map<Long, Long> counts =
        byNode.stream()
            .flatMap(List::stream)
            .flatMap(List::stream)
            .collect(Collectors.groupingBy(n -> n, Collectors.counting()));
    assertEquals(90 + 45, counts.size());
    counts.forEach((sample, count) -> assertEquals(sample < 300 ? 1 : 2, count));
  }
}
