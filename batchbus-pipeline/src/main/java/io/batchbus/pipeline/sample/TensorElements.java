package io.batchbus.pipeline.sample;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.lang.foreign.ValueLayout.JAVA_SHORT;

import io.batchbus.ElementType;
import java.lang.foreign.MemorySegment;
import java.util.List;

/** Stores floats as a tensor's elements, for one thread. */
public final class TensorElements {
  public static final List<ElementType> TYPES =
      List.of(ElementType.FLOAT32, ElementType.FLOAT16, ElementType.UINT8);

  private final ElementType type;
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
