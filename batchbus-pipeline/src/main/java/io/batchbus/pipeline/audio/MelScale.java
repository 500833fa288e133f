package io.batchbus.pipeline.audio;

import java.util.ArrayList;
import java.util.List;

/** How frequencies are spaced into bands. */
enum MelScale {
  /** Linear up to 1 kHz, and then logarithmic. */
  SLANEY,
  HTK;

  private static final double KNEE_MEL = 15;
  private static final double LOG_STEP = StrictMath.log(6.4) / 27;

  /** A band's weights, for the bins from the first on. */
  @SuppressWarnings("ArrayRecordComponent") // Never compared.
  record Triangle(int first, float[] weights) {}

  private double toMel(double hertz) {
    if (this == HTK) {
      return 2595 * StrictMath.log10(1 + hertz / 700);
    }
    return hertz < 1000
        ? hertz * KNEE_MEL / 1000
        : KNEE_MEL + StrictMath.log(hertz / 1000) / LOG_STEP;
  }

  private double toHertz(double mel) {
    if (this == HTK) {
      return 700 * (StrictMath.pow(10, mel / 2595) - 1);
    }
    return mel < KNEE_MEL
        ? mel * 1000 / KNEE_MEL
        : 1000 * StrictMath.exp(LOG_STEP * (mel - KNEE_MEL));
  }

  /** Slaney's triangles have equal areas (as in librosa), and HTK's equal heights (torchaudio). */
  List<Triangle> bank(int bands, int size, int rate, double lowest, double highest) {
    double step = (toMel(highest) - toMel(lowest)) / (bands + 1);
    double binWidth = (double) rate / size;
    List<Triangle> bank = new ArrayList<>();
    for (int band = 0; band < bands; band++) {
      double left = toHertz(toMel(lowest) + band * step);
      double peak = toHertz(toMel(lowest) + (band + 1) * step);
      double right = toHertz(toMel(lowest) + (band + 2) * step);
      int first = (int) Math.ceil(left / binWidth);
      float[] weights =
          new float[Math.max(0, Math.min((int) (right / binWidth), size / 2) - first + 1)];
      for (int i = 0; i < weights.length; i++) {
        double hertz = (first + i) * binWidth;
        double height = Math.min((hertz - left) / (peak - left), (right - hertz) / (right - peak));
        weights[i] = (float) (Math.max(0, height) * (this == SLANEY ? 2 / (right - left) : 1));
      }
      bank.add(new Triangle(first, weights));
    }
    return bank;
  }
}
