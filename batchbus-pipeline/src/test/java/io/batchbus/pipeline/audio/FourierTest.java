package io.batchbus.pipeline.audio;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;
import org.junit.jupiter.api.Test;

class FourierTest {
  /** The server always has vectors, so no other test reaches the plain loops. */
  @Test
  void bothKernelsGiveThePowerOfThePlainSum() {
    SplittableRandom random = new SplittableRandom(1);
    for (Fourier.Kernels kernels : List.of(new PlainFourier(), VectorFourier.create())) {
      for (int size : new int[] {8, 30, 61, 64, 400}) {
        Fourier fourier = new Fourier(size, kernels);
        float[] samples = new float[size + 3 * fourier.frames()];
        for (int i = 0; i < samples.length; i++) {
          samples[i] = random.nextFloat(-1, 1);
        }
        float[] window = new float[size];
        Arrays.fill(window, 1);
        fourier.measure(samples, 0, 3, window);
        float[] sums = new float[fourier.frames()];
        for (int bin = 0; bin <= size / 2; bin++) {
          fourier.weigh(new MelScale.Triangle(bin, new float[] {2}), sums);
          assertEquals(2 * power(samples, 0, size, bin), sums[0], 0.01);
          assertEquals(
              2 * power(samples, 3 * (sums.length - 1), size, bin), sums[sums.length - 1], 0.01);
        }
      }
    }
  }

  private static double power(float[] samples, int start, int size, int bin) {
    double re = 0;
    double im = 0;
    for (int n = 0; n < size; n++) {
      re += samples[start + n] * Math.cos(2 * Math.PI * bin * n / size);
      im += samples[start + n] * Math.sin(2 * Math.PI * bin * n / size);
    }
    return re * re + im * im;
  }
}
