package io.batchbus.pipeline.audio;

import java.util.Arrays;

/** The kernels of a {@link Fourier}, for a JVM without the Vector API. */
final class PlainFourier implements Fourier.Kernels {
  @Override
  public int lanes() {
    return 1;
  }

  @Override
  public void run(Fourier.RadixPass pass, Fourier.Points from, Fourier.Points to) {
    int radix = pass.radix();
    for (int output = 0; output < pass.groups() * radix; output++) {
      for (int i = 0; i < pass.run(); i++) {
        float re = 0;
        float im = 0;
        for (int r = 0; r < radix; r++) {
          int at = (output / radix + r * pass.groups()) * pass.run() + i;
          float cos = pass.twiddles().re()[output * radix + r];
          float sin = pass.twiddles().im()[output * radix + r];
          re += from.re()[at] * cos - from.im()[at] * sin;
          im += from.re()[at] * sin + from.im()[at] * cos;
        }
        to.re()[output * pass.run() + i] = re;
        to.im()[output * pass.run() + i] = im;
      }
    }
  }

  @Override
  public void power(Fourier.Points spectrum, int size, float[] powers) {
    float[] re = spectrum.re();
    float[] im = spectrum.im();
    for (int bin = 0; bin <= size / 2; bin++) {
      int mirror = (size - bin) % size;
      powers[2 * bin] = squares(re[bin] + re[mirror], im[bin] - im[mirror]);
      powers[2 * bin + 1] = squares(re[bin] - re[mirror], im[bin] + im[mirror]);
    }
  }

  private static float squares(float twiceRe, float twiceIm) {
    return (twiceRe * twiceRe + twiceIm * twiceIm) / 4;
  }

  @Override
  public void weigh(float[] powers, MelScale.Triangle band, float[] sums) {
    Arrays.fill(sums, 0);
    for (int i = 0; i < 2 * band.weights().length; i++) {
      sums[i % 2] += band.weights()[i / 2] * powers[2 * band.first() + i];
    }
  }
}
