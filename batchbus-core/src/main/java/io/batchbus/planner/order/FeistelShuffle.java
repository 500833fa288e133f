package io.batchbus.planner.order;

import io.batchbus.source.SampleRandom;
import java.util.Arrays;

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
    long value = position;
    do {
      for (long key : keys) {
        value = round(key, value);
      }
    } while (value >= size);
    return value;
  }

  /** Each round waits for the one before, so many values at once are twice as fast. */
  @Override
  public void fill(long first, int[] samples) {
    int[] places = new int[samples.length];
    long[] values = new long[samples.length];
    Arrays.setAll(places, at -> at);
    Arrays.setAll(values, at -> first + at);
    for (int open = samples.length; open > 0; ) {
      for (long key : keys) {
        for (int at = 0; at < open; at++) {
          values[at] = round(key, values[at]);
        }
      }
      int tooLarge = 0;
      for (int at = 0; at < open; at++) {
        long value = values[at];
        samples[places[at]] = (int) value;
        places[tooLarge] = places[at];
        values[tooLarge] = value;
        tooLarge += (int) ((size - 1 - value) >>> (Long.SIZE - 1));
      }
      open = tooLarge;
    }
  }

  private long round(long key, long value) {
    long mask = (1L << halfBits) - 1;
    long right = value & mask;
    return (right << halfBits) | ((value >>> halfBits) ^ (SampleRandom.hash(key, right) & mask));
  }
}
