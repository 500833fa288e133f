package io.batchbus.pipeline.audio;

import io.batchbus.source.SampleRandom;
import java.util.Arrays;
import java.util.OptionalDouble;

/**
 * Covers stripes of a spectrogram, as in SpecAugment (Park et al., 2019). It draws them as
 * torchaudio does, but within the true length.
 *
 * @param width every stripe is narrower than this
 * @param maxFraction and than this share of its axis
 * @param value what covers them; the spectrogram's mean if there is none
 */
record SpecMask(boolean isOfTime, int width, double maxFraction, int count, OptionalDouble value)
    implements Effect {
  @Override
  public Signal apply(Signal signal, SampleRandom random) {
    int bands = signal.shape.get(signal.shape.size() - 2);
    int axis = isOfTime ? signal.length : bands;
    float cover = (float) value.orElseGet(() -> meanOf(signal));
    for (int stripe = 0; stripe < count; stripe++) {
      double drawn = random.between(0, Math.min(width, (int) (maxFraction * axis)));
      int from = (int) random.between(0, axis - drawn);
      int to = from + (int) drawn;
      for (int row = 0; row < signal.rows; row++) {
        int start = row * signal.capacity;
        if (isOfTime) {
          Arrays.fill(signal.values, start + from, start + to, cover);
        } else if (row % bands >= from && row % bands < to) {
          Arrays.fill(signal.values, start, start + signal.length, cover);
        }
      }
    }
    return signal;
  }

  private static double meanOf(Signal signal) {
    double sum = 0;
    for (int start = 0; start < signal.values.length; start += signal.capacity) {
      for (int i = start; i < start + signal.length; i++) {
        sum += signal.values[i];
      }
    }
    return sum / ((double) signal.rows * signal.length);
  }
}
