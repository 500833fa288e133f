package io.batchbus.planner.order;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.batchbus.source.Pieces;
import io.batchbus.source.SampleRandom;
import java.util.Optional;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class ClassSkewTest {
  /** ImageNet in row groups of 100, of which 24 fill a window. */
  private static final Pieces PIECES =
      new Pieces(IntStream.rangeClosed(0, 12_800).map(piece -> 100 * piece).toArray(), 24);

  @Test
  void aWindowOfSortedDataHasNoMoreClassesThanPieces() {
    ClassSkew skew = ClassSkew.of(PIECES, sample -> sample / 1280).orElseThrow();
    assertEquals(1024, skew.batchSize());
    assertEquals(1000 * (1 - Math.pow(0.999, 1024)), skew.uniform(), 5);
    assertTrue(skew.inWindows() > 24 && skew.inWindows() < 48, skew.toString());
    assertTrue(ClassSkew.of(PIECES, sample -> sample / 128_000).isPresent());
  }

  @Test
  void dataInARandomOrderHasNoSkew() {
    for (int classes : new int[] {1, 2, 10, 100, 1000, 1_000_000}) {
      assertEquals(
          Optional.empty(),
          ClassSkew.of(PIECES, sample -> Math.floorMod(SampleRandom.hash(1, sample), classes)));
    }
  }
}
