package io.batchbus.pipeline.audio;

import java.util.Arrays;
import java.util.List;

/** One thread's audio between steps: rows of equal capacity, one after another. */
final class Signal {
  float[] values = new float[0];

  /** Channels, then any bands, then the capacity. */
  List<Integer> shape = List.of();

  int rows;
  int capacity;

  /** What comes after this in a row is padding. */
  int length;

  /** Becomes zeros of that shape. */
  void reset(List<Integer> newShape, int newLength) {
    shape = newShape;
    capacity = newShape.getLast();
    length = newLength;
    int size = newShape.stream().reduce(1, Math::multiplyExact);
    rows = size / capacity;
    if (values.length == size) {
      Arrays.fill(values, 0);
    } else {
      values = new float[size];
    }
  }

  void scale(float factor, float bias) {
    float[] all = values;
    for (int i = 0; i < all.length; i++) {
      all[i] = all[i] * factor + bias;
    }
  }
}
