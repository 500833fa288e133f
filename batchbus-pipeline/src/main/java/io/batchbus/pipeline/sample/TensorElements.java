package io.batchbus.pipeline.sample;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_SHORT;

import io.batchbus.ElementType;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteOrder;
import java.util.List;

/** Stores floats as a tensor's elements, for one thread. */
public final class TensorElements {
  public static final List<ElementType> TYPES =
      List.of(ElementType.FLOAT32, ElementType.FLOAT16, ElementType.UINT8);

  private static final VarHandle FOUR_BYTES =
      MethodHandles.byteArrayViewVarHandle(int[].class, ByteOrder.LITTLE_ENDIAN);

  private final ElementType type;
  private int[] pixels = new int[0];
  private short[] halves = new short[0];
  private byte[] bytes = new byte[0];

  public TensorElements(ElementType type) {
    this.type = type;
  }

  /** Stores them from that element on. */
  public void store(float[] values, int from, int count, MemorySegment tensor, long element) {
    long at = element * type.byteSize();
    switch (type) {
      case FLOAT32 -> MemorySegment.copy(values, from, tensor, JAVA_FLOAT, at, count);
      case FLOAT16 -> {
        halves = halves.length < count ? new short[count] : halves;
        for (int i = 0; i < count; i++) {
          halves[i] = Float.floatToFloat16(values[from + i]);
        }
        MemorySegment.copy(halves, 0, tensor, JAVA_SHORT, at, count);
      }
      case UINT8 -> {
        bytes = bytes.length < count ? new byte[count] : bytes;
        for (int i = 0; i < count; i++) {
          bytes[i] = (byte) (int) (values[from + i] + 0.5f);
        }
        MemorySegment.copy(bytes, 0, tensor, JAVA_BYTE, at, count);
      }
      default -> throw new IllegalArgumentException("a recipe cannot give " + type);
    }
  }

  /**
   * Stores three channels of levels, which lie that far apart, from that pixel on. A pixel has
   * three bytes, or four of which the last is 255.
   */
  public void storePixels(
      float[] values, int stride, int count, int pixelBytes, MemorySegment tensor, long pixel) {
    long at = pixel * pixelBytes;
    if (pixels.length < count) {
      pixels = new int[count];
      bytes = new byte[Math.max(bytes.length, 3 * count + 1)];
    }
    int[] packed = pixels;
    for (int x = 0; x < count; x++) {
      packed[x] =
          ((int) (values[x] + 0.5f) & 0xff)
              | (((int) (values[stride + x] + 0.5f) & 0xff) << 8)
              | ((int) (values[2 * stride + x] + 0.5f) << 16)
              | 0xff000000;
    }
    if (pixelBytes == Integer.BYTES) {
      MemorySegment.copy(packed, 0, tensor, JAVA_INT, at, count);
      return;
    }
    byte[] row = bytes;
    for (int x = 0; x < count; x++) {
      FOUR_BYTES.set(row, 3 * x, packed[x]); // The next pixel replaces the fourth.
    }
    MemorySegment.copy(row, 0, tensor, JAVA_BYTE, at, 3 * count);
  }

  /** Reads a tensor back. */
  public static float[] load(MemorySegment memory, ElementType type) {
    float[] values = new float[(int) (memory.byteSize() / type.byteSize())];
    for (int i = 0; i < values.length; i++) {
      values[i] =
          switch (type) {
            case UINT8 -> Byte.toUnsignedInt(memory.get(JAVA_BYTE, i));
            case FLOAT16 -> Float.float16ToFloat(memory.getAtIndex(JAVA_SHORT, i));
            default -> memory.getAtIndex(JAVA_FLOAT, i);
          };
    }
    return values;
  }
}
