package io.batchbus.pipeline.audio;

import io.batchbus.source.SampleRandom;
import java.util.List;

/**
 * The power in mel bands, in decibels, of frames with a Hann window. Frame {@code t} is centred on
 * sample {@code t * hop}, and sees silence beyond the ends.
 */
final class LogMel implements Effect {
  private static final float FLOOR = 1e-10f;
  private static final int ROOT_HALF_BITS = Float.floatToRawIntBits((float) Math.sqrt(0.5));

  private final int hop;
  private final float[] window;
  private final List<MelScale.Triangle> bank;
  private final Fourier fourier;
  private final float[] sums;
  private final Signal result = new Signal();
  private float[] padded = new float[0];

  LogMel(int size, int windowLength, int hop, List<MelScale.Triangle> bank) {
    this.hop = hop;
    this.bank = bank;
    fourier = new Fourier(size);
    sums = new float[fourier.frames()];
    window = new float[size];
    for (int i = 0; i < windowLength; i++) {
      window[(size - windowLength) / 2 + i] =
          (float) (0.5 - 0.5 * StrictMath.cos(2 * Math.PI * i / windowLength));
    }
  }

  @Override
  public List<Integer> shapeAfter(List<Integer> shape) {
    return List.of(shape.getFirst(), bank.size(), framesOf(shape.getLast()));
  }

  private int framesOf(int samples) {
    return 1 + (samples - window.length % 2) / hop;
  }

  @Override
  public Signal apply(Signal signal, SampleRandom random) {
    result.reset(shapeAfter(signal.shape), framesOf(signal.length));
    int group = fourier.frames();
    int needed = signal.capacity + window.length + group * hop;
    padded = padded.length == needed ? padded : new float[needed];
    int audible = Math.min(result.capacity, 1 + (signal.length + window.length / 2) / hop);
    for (int channel = 0; channel < signal.rows; channel++) {
      System.arraycopy(
          signal.values, channel * signal.capacity, padded, window.length / 2, signal.capacity);
      for (int frame = 0; frame < audible; frame += group) {
        fourier.measure(padded, frame * hop, hop, window);
        int count = Math.min(group, result.capacity - frame);
        for (int band = 0; band < bank.size(); band++) {
          fourier.weigh(bank.get(band), sums);
          scatter((channel * bank.size() + band) * result.capacity + frame, count);
        }
      }
    }
    toDecibels(result.values);
    return result;
  }

  /** The sums have the even frames first, and then the odd ones. */
  private void scatter(int at, int count) {
    for (int i = 0; i < count; i++) {
      result.values[at + i] = sums[(i >> 1) + (i & 1) * (sums.length >> 1)];
    }
  }

  /** Takes the exponent from the bits, and the rest from the series of artanh: that vectorises. */
  private static void toDecibels(float[] powers) {
    int floor = Float.floatToRawIntBits(FLOOR);
    for (int i = 0; i < powers.length; i++) {
      int bits = Math.max(Float.floatToRawIntBits(powers[i]), floor);
      int exponent = (bits - ROOT_HALF_BITS) >> 23;
      float rest = Float.intBitsToFloat(bits - (exponent << 23));
      float z = (rest - 1) / (rest + 1);
      powers[i] =
          (float) exponent * 3.0103f + z * (8.68589f + z * z * (2.8952966f + z * z * 1.737178f));
    }
  }
}
