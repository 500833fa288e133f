package io.batchbus.pipeline.resample;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.lang.foreign.ValueLayout.JAVA_SHORT;

import io.batchbus.ElementType;
import io.batchbus.pipeline.transform.Size;
import java.lang.foreign.MemorySegment;

/** Stores rows of floats in a channels-first tensor of some element type. */
final class PlanarWriter {
  private final int width;
  private final int height;
  private final ElementType type;
  private final short[] halves;
  private final byte[] bytes;

  PlanarWriter(Size size, ElementType type) {
    width = size.width();
    height = size.height();
    this.type = type;
    halves = new short[width];
    bytes = new byte[width];
  }

  void write(float[] values, int from, MemorySegment tensor, int channel, int y) {
    long at = ((long) channel * height + y) * width * type.byteSize();
    switch (type) {
      case FLOAT32 -> MemorySegment.copy(values, from, tensor, JAVA_FLOAT, at, width);
      case FLOAT16 -> {
        for (int x = 0; x < width; x++) {
          halves[x] = Float.floatToFloat16(values[from + x]);
        }
        MemorySegment.copy(halves, 0, tensor, JAVA_SHORT, at, width);
      }
      case UINT8 -> {
        for (int x = 0; x < width; x++) {
          bytes[x] = (byte) (int) (values[from + x] + 0.5f);
        }
        MemorySegment.copy(bytes, 0, tensor, JAVA_BYTE, at, width);
      }
      default -> throw new IllegalArgumentException("an image cannot be " + type);
    }
  }
}
