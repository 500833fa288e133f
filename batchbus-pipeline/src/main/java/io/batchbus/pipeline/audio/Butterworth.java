package io.batchbus.pipeline.audio;

import io.batchbus.pipeline.recipe.step.Range;
import io.batchbus.source.SampleRandom;

/**
 * A Butterworth filter, by the bilinear transform, as sections of second order. A band filter has
 * twice the order's poles, as in SciPy.
 *
 * @param low the cutoff in hertz, or a band's lower edge
 */
record Butterworth(Band band, int order, Range low, Range high, int rate) implements Effect {
  /** Far below anything audible, and far above the subnormal numbers that are slow. */
  private static final double DITHER = 1e-30;

  enum Band {
    LOW_PASS,
    HIGH_PASS,
    BAND_PASS,
    BAND_STOP
  }

  /** The analogue polynomial {@code a s^2 + b s + c}. */
  private record Quadratic(double a, double b, double c) {
    /** Returns the coefficients of 1, 1/z and 1/z^2, for s = (z - 1) / (z + 1). */
    double[] digital() {
      return new double[] {a + b + c, 2 * (c - a), a - b + c};
    }

    /** The same, for one of first order. */
    double[] digitalLinear() {
      return new double[] {b + c, c - b, 0};
    }
  }

  @Override
  public Signal apply(Signal signal, SampleRandom random) {
    double from = StrictMath.tan(Math.PI * low.draw(random) / rate);
    double to = StrictMath.tan(Math.PI * high.draw(random) / rate);
    // The prototype's poles lie on the unit circle. Each stands for its conjugate too.
    for (int pole = 0; 2 * pole < order; pole++) {
      double angle = Math.PI * (2 * pole + 1) / (2 * order);
      double real = -StrictMath.sin(angle);
      boolean isSingle = 2 * pole + 1 == order;
      if (band == Band.LOW_PASS || band == Band.HIGH_PASS) {
        edge(signal, from, real, isSingle);
      } else {
        between(signal, from, to, real, isSingle ? 0 : StrictMath.cos(angle));
      }
    }
    return signal;
  }

  private void edge(Signal signal, double cutoff, double real, boolean isSingle) {
    boolean isLow = band == Band.LOW_PASS;
    if (isSingle) {
      Quadratic above = isLow ? new Quadratic(0, 0, cutoff) : new Quadratic(0, 1, 0);
      run(signal, above.digitalLinear(), new Quadratic(0, 1, cutoff).digitalLinear());
    } else {
      Quadratic above = isLow ? new Quadratic(0, 0, cutoff * cutoff) : new Quadratic(1, 0, 0);
      run(signal, above.digital(), new Quadratic(1, -2 * real * cutoff, cutoff * cutoff).digital());
    }
  }

  /** A prototype's pole p becomes the roots of {@code s^2 - p width s + centre^2}. */
  private void between(Signal signal, double from, double to, double real, double imaginary) {
    double width = to - from;
    double centreSquared = from * to;
    double[] above =
        (band == Band.BAND_PASS ? new Quadratic(0, width, 0) : new Quadratic(1, 0, centreSquared))
            .digital();
    if (imaginary == 0) {
      run(signal, above, new Quadratic(1, width, centreSquared).digital());
      return;
    }
    double x = real * width / 2;
    double y = imaginary * width / 2;
    double underReal = x * x - y * y - centreSquared;
    double underImaginary = 2 * x * y;
    double size = Math.sqrt(StrictMath.hypot(underReal, underImaginary));
    double angle = StrictMath.atan2(underImaginary, underReal) / 2;
    for (int sign : new int[] {1, -1}) {
      double rootX = x + sign * size * StrictMath.cos(angle);
      double rootY = y + sign * size * StrictMath.sin(angle);
      run(signal, above, new Quadratic(1, -2 * rootX, rootX * rootX + rootY * rootY).digital());
    }
  }

  private static void run(Signal signal, double[] above, double[] below) {
    double b0 = above[0] / below[0];
    double b1 = above[1] / below[0];
    double b2 = above[2] / below[0];
    double a1 = below[1] / below[0];
    double a2 = below[2] / below[0];
    float[] values = signal.values;
    for (int start = 0; start < values.length; start += signal.capacity) {
      double first = 0;
      double second = 0;
      for (int i = start; i < start + signal.length; i++) {
        double in = values[i];
        double out = b0 * in + first;
        first = b1 * in + second - a1 * out;
        second = b2 * in + DITHER - a2 * out;
        values[i] = (float) out;
      }
    }
  }
}
