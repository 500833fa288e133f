package io.batchbus.pipeline.resample;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.lang.foreign.ValueLayout.JAVA_SHORT;

import io.batchbus.ElementType;
import java.lang.foreign.MemorySegment;

/** Stores rows of floats in a square, channels-first tensor of some element type. */
final class PlanarWriter {
  private final int size;
  private final ElementType type;
  private final short[] halves;
  private final byte[] bytes;

  PlanarWriter(int size, ElementType type) {
    this.size = size;
    this.type = type;
    halves = new short[size];
    bytes = new byte[size];
  }

  void write(float[] values, int from, MemorySegment tensor, int channel, int y) {
    long at = ((long) channel * size + y) * size * type.byteSize();
    switch (type) {
      case FLOAT32 -> MemorySegment.copy(values, from, tensor, JAVA_FLOAT, at, size);
      case FLOAT16 -> {
        for (int x = 0; x < size; x++) {
          halves[x] = Float.floatToFloat16(values[from + x]);
        }
        MemorySegment.copy(halves, 0, tensor, JAVA_SHORT, at, size);
      }
      case UINT8 -> {
        for (int x = 0; x < size; x++) {
          bytes[x] = (byte) (int) (values[from + x] + 0.5f);
        }
        MemorySegment.copy(bytes, 0, tensor, JAVA_BYTE, at, size);
      }
      case INT64 -> throw new IllegalArgumentException("an image cannot be " + type);
    }
  }
}
