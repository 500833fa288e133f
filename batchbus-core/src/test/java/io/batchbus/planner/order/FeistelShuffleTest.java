package io.batchbus.planner.order;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class FeistelShuffleTest {
  @Test
  void manySamplesAtOnceAreThoseOfTheirPositions() {
    for (int size : new int[] {9, 257, 100_000}) {
      FeistelShuffle order = new FeistelShuffle(size, 1, 2);
      int[] samples = new int[size - 3];
      order.fill(3, samples);
      IntStream.range(3, size).forEach(at -> assertEquals(order.sampleAt(at), samples[at - 3]));
    }
  }

  private static LongStream order(long size, long seed, long pass) {
    return LongStream.range(0, size).map(new FeistelShuffle(size, seed, pass)::sampleAt);
  }

  @ParameterizedTest
  @ValueSource(longs = {1, 2, 3, 255, 256, 257, 1000, 65_537})
  void anOrderHoldsEverySampleOnce(long size) {
    assertArrayEquals(LongStream.range(0, size).toArray(), order(size, 1, 2).sorted().toArray());
  }

  @Test
  void theNextSeedIsNotTheNextPass() {
    assertFalse(Arrays.equals(order(100, 1, 2).toArray(), order(100, 2, 1).toArray()));
  }

  @Test
  void allOrdersOfFiveSamplesAreEquallyLikely() {
    Map<List<Long>, Integer> counts = new HashMap<>();
    for (int pass = 0; pass < 120 * 200; pass++) {
      counts.merge(order(5, 1, pass).boxed().toList(), 1, Integer::sum);
    }
    double chiSquared =
        counts.values().stream().mapToDouble(n -> (n - 200.0) * (n - 200) / 200).sum();
    // With 119 degrees of freedom, one fair sample in a thousand is over 173.
    assertTrue(counts.size() == 120 && chiSquared < 173, "chi squared is " + chiSquared);
  }
}
