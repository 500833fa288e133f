package io.batchbus.planner.shard;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;

import io.batchbus.planner.MovedShare;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class LocalityTest {
  @ParameterizedTest
  @CsvSource({"32, 0.069", "64, 0.048", "128, 0.034"})
  void theShareThatMovesAt256NodesIsThePapers(int batch, double papers) {
    assertEquals(papers, MovedShare.of(256, batch, 2), 0.01);
  }

  @Test
  void theLargestSurplusGoesToTheLargestDeficitAfterWhatNobodyHolds() {
    int[] holders = {0, 0, 0, 0, 1, 1, 1, LocalityBalancer.NOBODY, 3, 0};
    assertArrayEquals(
        new int[] {0, 0, 4, 4, 1, 1, 3, 2, 3, 2}, LocalityBalancer.balance(holders, 5));
  }
}
