package io.batchbus.server.group;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.batchbus.protocol.Frame;
import io.batchbus.protocol.ProtocolException;
import io.batchbus.server.group.SimulatedStream.Rank;
import java.time.Duration;
import java.util.BitSet;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.SplittableRandom;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

class GroupsTest {
  private static final int SIZE = 203;
  private static final Duration MOMENT = Duration.ofSeconds(1);
  private static final Frame.Slicing PLAIN = new Frame.Slicing(0, 0, false);

  private final SimulatedStream stream = new SimulatedStream(SIZE, Optional.empty(), Set.of(7L));

  @AfterEach
  void close() {
    stream.close();
  }

  private static Optional<BitSet> bits(long word) {
    return Optional.of(BitSet.valueOf(new long[] {word}));
  }

  @Test
  void ranksAtAnySpeedsSeeTheSameRowsAndEveryGoodSampleOnce() {
    SplittableRandom random = new SplittableRandom(1);
    List<Rank> ranks = IntStream.range(0, 3).mapToObj(rank -> stream.attach(rank, 3)).toList();
    for (int epoch = 0; epoch < 20; epoch++) {
      ranks.forEach(rank -> rank.begin(Optional.empty()));
      for (int step = 0; step < 100_000 && !ranks.stream().allMatch(r -> r.hasEnded); step++) {
        Rank rank = ranks.get(random.nextInt(ranks.size()));
        if (random.nextInt(3) == 0) {
          rank.release();
        } else {
          rank.take();
        }
      }
      assertEquals(
          LongStream.range(0, SIZE).filter(sample -> sample != 7).boxed().toList(),
          ranks.getFirst().rows.stream().map(SimulatedStream.Row::sample).sorted().toList());
      ranks.forEach(rank -> assertEquals(ranks.getFirst().rows, rank.rows));
    }
  }

  @Test
  void aJobThatOpensAConsumerForEachEpochNeverGetsARowTwiceBesideASlowJob() {
    try (SimulatedStream small = new SimulatedStream(40, Optional.empty(), Set.of())) {
      small.attach(0, 1).begin(Optional.empty());
      Set<SimulatedStream.Row> seen = new HashSet<>();
      for (int epoch = 1; epoch <= 3; epoch++) {
        Rank job = small.attach(0, 1);
        job.begin(Optional.empty());
        for (int step = 0; step < 100; step++) {
          job.take();
          job.release();
        }
        job.die();
        seen.addAll(job.rows);
        assertEquals(40 * epoch, seen.size());
      }
    }
  }

  @Test
  void aRankThatNeverAttachesIsNamedAfterTheStallTimeout() {
    Rank first = stream.attach(0, 2);
    first.begin(Optional.empty());
    stream.run(Duration.ZERO);
    stream.run(SimulatedStream.STALL_TIMEOUT.minus(MOMENT));
    assertEquals("", first.failure);
    stream.run(MOMENT);
    assertTrue(first.failure.contains("rank 1 of a group of 2 did not attach"), first.failure);
  }

  @Test
  void aRankThatHasBeenReadingGetsTenTimesAsLong() {
    Rank first = stream.attach(0, 2);
    Rank second = stream.attach(1, 2);
    first.begin(Optional.empty());
    second.begin(Optional.empty());
    IntStream.range(0, SIZE).forEach(_ -> first.take());
    stream.run(SimulatedStream.STALL_TIMEOUT.multipliedBy(10).minus(MOMENT));
    assertEquals("", first.failure);
    stream.run(MOMENT);
    assertTrue(first.failure.contains("rank 1 of a group of 2 did not read"), first.failure);
  }

  @Test
  void aRankThatDiesInAnEpochFailsTheOthersAtOnce() {
    Rank first = stream.attach(0, 2);
    Rank second = stream.attach(1, 2);
    first.begin(Optional.empty());
    second.begin(Optional.empty());
    first.take();
    second.die();
    assertTrue(first.failure.contains("rank 1 of a group of 2 closed or died"), first.failure);
  }

  @Test
  void ranksThatResumeAtDifferentPlacesAreStopped() {
    Rank first = stream.attach(0, 2);
    Rank second = stream.attach(1, 2);
    first.begin(bits(0b11));
    second.begin(bits(0b01));
    assertTrue(second.failure.contains("resumes at another place"), second.failure);
    assertEquals(first.failure, second.failure);
  }

  @Test
  void aRankWithOtherOptionsOrAnotherSubsetIsRefused() {
    stream.attach(0, 2, PLAIN, bits(0b11));
    Frame.Slicing other = new Frame.Slicing(0, 5, false);
    String options =
        assertThrows(ProtocolException.class, () -> stream.attach(1, 2, other, bits(0b11)))
            .getMessage();
    assertTrue(
        String.valueOf(options).matches("rank 1 has .*reorder 5, and .*reorder 0\\..*"), options);
    String subset =
        assertThrows(ProtocolException.class, () -> stream.attach(1, 2, PLAIN, bits(0b10)))
            .getMessage();
    assertTrue(String.valueOf(subset).contains("different subsets"), subset);
  }
}
