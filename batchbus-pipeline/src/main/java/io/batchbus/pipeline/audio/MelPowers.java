package io.batchbus.pipeline.audio;

import java.util.Arrays;
import java.util.List;

/** The power in mel bands of frames with a Hann window, for one thread. */
final class MelPowers {
  private static final float FLOOR = 1e-10f;
  private static final int ROOT_HALF_BITS = Float.floatToRawIntBits((float) Math.sqrt(0.5));

  final int size;
  final int hop;
  final int bands;
  private final float[] window;
  private final List<MelScale.Triangle> bank;
  private final Fourier fourier;
  private final float[] sums;
  private float[] padded = new float[0];

  MelPowers(int size, int windowLength, int hop, List<MelScale.Triangle> bank) {
    this.size = size;
    this.hop = hop;
    this.bank = bank;
    bands = bank.size();
    fourier = new Fourier(size);
    sums = new float[fourier.frames()];
    window = new float[size];
    for (int i = 0; i < windowLength; i++) {
      window[(size - windowLength) / 2 + i] =
          (float) (0.5 - 0.5 * StrictMath.cos(2 * Math.PI * i / windowLength));
    }
  }

  /** Takes a channel, and returns it with silence around it. It starts after half a frame. */
  float[] load(Signal signal, int channel) {
    int needed = signal.capacity + 2 * size + fourier.frames() * hop;
    padded = padded.length < needed ? new float[needed] : padded;
    Arrays.fill(padded, 0, size / 2, 0);
    System.arraycopy(signal.values, channel * signal.capacity, padded, size / 2, signal.capacity);
    Arrays.fill(padded, size / 2 + signal.capacity, needed, 0);
    return padded;
  }

  /** Returns how many frames hear any of that many samples. */
  int audibleFrames(int samples) {
    return 1 + (samples + size / 2) / hop;
  }

  /** Writes at least that many frames of the loaded channel into the rows from that one on. */
  void measure(int frames, Signal result, int firstRow) {
    for (int frame = 0; frame < frames; frame += fourier.frames()) {
      fourier.measure(padded, frame * hop, hop, window);
      int count = Math.min(fourier.frames(), result.capacity - frame);
      for (int band = 0; band < bands; band++) {
        fourier.weigh(bank.get(band), sums);
        scatter(result.values, (firstRow + band) * result.capacity + frame, count);
      }
    }
  }

  /** The sums have the even frames first, and then the odd ones. */
  private void scatter(float[] values, int at, int count) {
    for (int i = 0; i < count; i++) {
      values[at + i] = sums[(i >> 1) + (i & 1) * (sums.length >> 1)];
    }
  }

  /** Takes the exponent from the bits, and the rest from the series of artanh: that vectorises. */
  static void toDecibels(float[] powers, int from, int to) {
    int floor = Float.floatToRawIntBits(FLOOR);
    for (int i = from; i < to; i++) {
      int bits = Math.max(Float.floatToRawIntBits(powers[i]), floor);
      int exponent = (bits - ROOT_HALF_BITS) >> 23;
      float rest = Float.intBitsToFloat(bits - (exponent << 23));
      float z = (rest - 1) / (rest + 1);
      powers[i] =
          (float) exponent * 3.0103f + z * (8.68589f + z * z * (2.8952966f + z * z * 1.737178f));
    }
  }
}
