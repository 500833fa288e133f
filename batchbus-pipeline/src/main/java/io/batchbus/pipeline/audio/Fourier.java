package io.batchbus.pipeline.audio;

import io.batchbus.pipeline.sample.VectorApi;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;

/**
 * The power spectra of several frames at once, by Stockham's algorithm.
 *
 * <p>Each lane of a vector has frames of its own, so any size vectorises, and no lane ever needs
 * another. A lane has two real frames, as the real and the imaginary part of one complex frame.
 * Point {@code n} of lane {@code l} is at {@code n * lanes + l}.
 */
final class Fourier {
  static final int MAX_RADIX = 61;

  private static final int POINTS_IN_CACHE = 128;

  /** The loops that take the time. */
  interface Kernels {
    int lanes();

    void run(RadixPass pass, Points from, Points to);

    /** Takes the two frames apart. Each bin gets the first's powers, and then the second's. */
    void power(Points spectrum, int size, float[] powers);

    void weigh(float[] powers, MelScale.Triangle band, float[] sums);
  }

  /** Complex numbers. */
  @SuppressWarnings("ArrayRecordComponent") // Never compared.
  record Points(float[] re, float[] im) {
    Points(int count) {
      this(new float[count], new float[count]);
    }
  }

  /**
   * Run {@code radix * k + j} of the output is the sum over {@code r} of run {@code k + r * groups}
   * of the input, times twiddle {@code (k * radix + j) * radix + r}.
   */
  record RadixPass(int radix, int groups, int run, Points twiddles) {}

  private final Kernels kernels;
  private final int lanes;
  private final int size;
  private final List<RadixPass> passes = new ArrayList<>();
  private final float[] powers;
  private Points points;
  private Points spare;

  Fourier(int size) {
    this(size, VectorApi.isLoaded() ? VectorFourier.create() : new PlainFourier());
  }

  Fourier(int size, Kernels kernels) {
    this.kernels = kernels;
    lanes = kernels.lanes();
    this.size = size;
    points = new Points(size * lanes);
    spare = new Points(size * lanes);
    powers = new float[(size / 2 + 1) * frames()];
    for (int left = size; left > 1; left /= radixOf(left)) {
      passes.add(pass(left, radixOf(left)));
    }
  }

  static boolean isQuick(int size) {
    return size == 1 || (radixOf(size) <= MAX_RADIX && isQuick(size / radixOf(size)));
  }

  private static int radixOf(int size) {
    return size % 4 == 0
        ? 4
        : IntStream.rangeClosed(2, size).filter(n -> size % n == 0).findFirst().orElseThrow();
  }

  private RadixPass pass(int length, int radix) {
    int groups = length / radix;
    Points twiddles = new Points(length * radix);
    for (int i = 0; i < length * radix; i++) {
      int k = i / (radix * radix);
      int j = i / radix % radix;
      double angle = -2 * Math.PI * j * (k + i % radix * groups) / length;
      twiddles.re[i] = (float) StrictMath.cos(angle);
      twiddles.im[i] = (float) StrictMath.sin(angle);
    }
    return new RadixPass(radix, groups, size / length * lanes, twiddles);
  }

  /** Returns how many frames it takes at once. */
  int frames() {
    return 2 * lanes;
  }

  /** Takes the frames that start there, a hop apart. */
  void measure(float[] samples, int start, int hop, float[] window) {
    for (int from = 0; from < size; from += POINTS_IN_CACHE) {
      for (int lane = 0; lane < lanes; lane++) {
        load(samples, start + 2 * lane * hop, hop, window, lane, from);
      }
    }
    for (RadixPass pass : passes) {
      kernels.run(pass, points, spare);
      Points done = spare;
      spare = points;
      points = done;
    }
    kernels.power(points, size, powers);
  }

  private void load(float[] samples, int start, int hop, float[] window, int lane, int from) {
    float[] re = points.re;
    float[] im = points.im;
    int to = Math.min(size, from + POINTS_IN_CACHE);
    for (int n = from, at = from * lanes + lane; n < to; n++, at += lanes) {
      re[at] = window[n] * samples[start + n];
      im[at] = window[n] * samples[start + hop + n];
    }
  }

  /** Gives a band's power in each even frame, and then in each odd one. */
  void weigh(MelScale.Triangle band, float[] sums) {
    kernels.weigh(powers, band, sums);
  }
}
