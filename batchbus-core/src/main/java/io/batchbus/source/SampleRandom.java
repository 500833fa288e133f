package io.batchbus.source;

/**
 * The random numbers of one sample in one pass over the data (SplitMix64). The JDK's generators do
 * not promise the same numbers in a later JDK, and a seed must.
 */
public final class SampleRandom {
  private static final long GOLDEN_GAMMA = 0x9e3779b97f4a7c15L;

  private long state;
  private double spareNormal = Double.NaN;

  public SampleRandom(long seed, long pass, long sample) {
    state = hash(hash(hash(0, seed), pass), sample);
  }

  public SampleRandom(long state) {
    this.state = state;
  }

  /** Returns what makes a copy of it, as long as it has drawn no normal number. */
  public long state() {
    return state;
  }

  public SampleRandom copy() {
    SampleRandom copy = new SampleRandom(state);
    copy.spareNormal = spareNormal;
    return copy;
  }

  /** Returns other numbers, whose use has no effect on these. */
  public SampleRandom fork() {
    return new SampleRandom(nextLong());
  }

  /**
   * Returns the numbers from that many times 2^32 further on, and leaves these as they are. Whoever
   * has a place of its own gets the same numbers, however many the others draw.
   */
  public SampleRandom at(int place) {
    return new SampleRandom(state + ((long) place << 32) * GOLDEN_GAMMA);
  }

  /** Returns a well-mixed function of both numbers. */
  public static long hash(long key, long value) {
    long z = key + (value + 1) * GOLDEN_GAMMA;
    z = (z ^ (z >>> 30)) * 0xbf58476d1ce4e5b9L;
    z = (z ^ (z >>> 27)) * 0x94d049bb133111ebL;
    return z ^ (z >>> 31);
  }

  public long nextLong() {
    state += GOLDEN_GAMMA;
    return hash(state, 0);
  }

  /** Returns a number from {@code low} up to, but without, {@code high}. */
  public double between(double low, double high) {
    return low + fractionOf(nextLong()) * (high - low);
  }

  /** Turns random bits into a number from 0 up to, but without, 1. */
  public static double fractionOf(long bits) {
    return (bits >>> 11) * 0x1p-53;
  }

  /** Returns a whole number from 0 to {@code most}, both included. */
  public long upTo(long most) {
    return Math.unsignedMultiplyHigh(nextLong(), most + 1);
  }

  /** Returns a standard normal number, by Marsaglia's polar method. */
  public double normal() {
    if (!Double.isNaN(spareNormal)) {
      double spare = spareNormal;
      spareNormal = Double.NaN;
      return spare;
    }
    while (true) {
      double x = between(-1, 1);
      double y = between(-1, 1);
      double square = x * x + y * y;
      if (square > 0 && square < 1) {
        double scale = Math.sqrt(-2 * StrictMath.log(square) / square);
        spareNormal = y * scale;
        return x * scale;
      }
    }
  }
}
