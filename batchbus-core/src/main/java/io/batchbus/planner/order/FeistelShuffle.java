package io.batchbus.planner.order;

import io.batchbus.source.SampleRandom;

/**
 * A shuffled order of any size in constant memory: a Feistel network permutes a power of four, and
 * a result that is too large goes through it again.
 */
final class FeistelShuffle implements SampleSequence {
  private static final int ROUNDS = 8;

  /** Narrower halves mix badly. */
  private static final int MIN_HALF_BITS = 4;

  /** No sample has this number, so the order shares no random numbers with an augmentation. */
  private static final long NOT_A_SAMPLE = -1;

  private final long size;
  private final int halfBits;
  private final long[] keys = new long[ROUNDS];

  FeistelShuffle(long size, long seed, long pass) {
    this.size = size;
    halfBits = Math.max(MIN_HALF_BITS, (Long.SIZE - Long.numberOfLeadingZeros(size) + 1) / 2);
    SampleRandom random = new SampleRandom(seed, pass, NOT_A_SAMPLE);
    for (int round = 0; round < ROUNDS; round++) {
      keys[round] = random.nextLong();
    }
  }

  @Override
  public long size() {
    return size;
  }

  @Override
  public long sampleAt(long position) {
    long mask = (1L << halfBits) - 1;
    long value = position;
    do {
      for (long key : keys) {
        long right = value & mask;
        value =
            (right << halfBits) | ((value >>> halfBits) ^ (SampleRandom.hash(key, right) & mask));
      }
    } while (value >= size);
    return value;
  }
}
