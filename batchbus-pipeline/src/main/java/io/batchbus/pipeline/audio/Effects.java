package io.batchbus.pipeline.audio;

import io.batchbus.pipeline.recipe.step.CustomStep;
import io.batchbus.pipeline.recipe.step.Range;

/** The simple audio effects. They leave padding silent. */
final class Effects {
  private Effects() {}

  private static double amplitude(double decibels) {
    return StrictMath.pow(10, decibels / 20);
  }

  static Effect gain(Range decibels) {
    return (signal, random) -> {
      signal.scale((float) amplitude(decibels.draw(random)), 0);
      return signal;
    };
  }

  static Effect linear(double factor, double bias) {
    return (signal, _) -> {
      signal.scale((float) factor, (float) bias);
      return signal;
    };
  }

  /** Adds white noise, that many decibels below the signal's own power. */
  static Effect noise(Range signalToNoise) {
    return (signal, random) -> {
      double energy = 0;
      for (float value : signal.values) {
        energy += value * value;
      }
      double level = Math.sqrt(energy / ((double) signal.rows * signal.length));
      double deviation = level / amplitude(signalToNoise.draw(random));
      for (int start = 0; start < signal.values.length; start += signal.capacity) {
        for (int i = start; i < start + signal.length; i++) {
          signal.values[i] += (float) (deviation * random.normal());
        }
      }
      return signal;
    };
  }

  /** Adds one echo. */
  static Effect delay(Range seconds, Range gains, int rate) {
    return (signal, random) -> {
      int lag = (int) Math.round(seconds.draw(random) * rate);
      float gain = (float) gains.draw(random);
      for (int start = 0; start < signal.values.length; start += signal.capacity) {
        for (int i = start + signal.length - 1; i >= start + lag; i--) {
          signal.values[i] += gain * signal.values[i - lag];
        }
      }
      return signal;
    };
  }

  static Effect custom(CustomStep step) {
    return (signal, random) -> {
      step.apply(signal.values, signal.shape.stream().mapToInt(n -> n).toArray(), random);
      return signal;
    };
  }
}
