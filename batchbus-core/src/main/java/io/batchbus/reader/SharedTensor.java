package io.batchbus.reader;

import io.batchbus.ElementType;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.stream.LongStream;

/**
 * One field of a batch, in row-major order. You may write to it: nobody else sees that. Once its
 * batch is closed, any access to the memory throws {@link IllegalStateException}.
 */
public final class SharedTensor {
  private final ElementType type;
  private final long[] shape;
  private final MemorySegment data;

  private SharedTensor(ElementType type, long[] shape, MemorySegment data) {
    this.type = type;
    this.shape = shape;
    this.data = data;
  }

  /**
   * Describes memory, on the heap or off it, for a producer to share. It is not copied here.
   *
   * @throws IllegalArgumentException if the type and shape do not give the memory's size
   */
  public static SharedTensor of(ElementType type, MemorySegment data, long... shape) {
    long bytes = LongStream.of(shape).reduce(type.byteSize(), Math::multiplyExact);
    if (bytes != data.byteSize() || LongStream.of(shape).anyMatch(length -> length < 0)) {
      throw new IllegalArgumentException(
          "%s%s does not describe %d bytes"
              .formatted(type, Arrays.toString(shape), data.byteSize()));
    }
    return new SharedTensor(type, shape.clone(), data);
  }

  /** Returns the type of its elements. */
  public ElementType type() {
    return type;
  }

  /** Returns the lengths of the axes, the number of rows first. */
  public long[] shape() {
    return shape.clone();
  }

  /** Returns the memory itself. */
  public MemorySegment data() {
    return data;
  }

  /** Returns the memory itself as a direct buffer in native byte order, up to 2 GiB. */
  public ByteBuffer asByteBuffer() {
    return data.asByteBuffer().order(ByteOrder.nativeOrder());
  }

  /**
   * Returns a copy of a tensor of integers or booleans, such as the labels.
   *
   * @throws IllegalStateException if its type is floating-point or complex
   */
  public long[] toLongArray() {
    if (type == ElementType.INT64) {
      return data.toArray(ValueLayout.JAVA_LONG_UNALIGNED);
    }
    return LongStream.range(0, data.byteSize() / type.byteSize()).map(this::wholeAt).toArray();
  }

  /**
   * Returns a copy with each element converted to a float.
   *
   * @throws IllegalStateException if its type is complex
   */
  public float[] toFloatArray() {
    if (type == ElementType.FLOAT32) {
      return data.toArray(ValueLayout.JAVA_FLOAT_UNALIGNED);
    }
    float[] values = new float[Math.toIntExact(data.byteSize() / type.byteSize())];
    for (int i = 0; i < values.length; i++) {
      values[i] =
          switch (type) {
            case FLOAT16 -> Float.float16ToFloat(shortAt(i));
            case BFLOAT16 -> Float.intBitsToFloat(shortAt(i) << Short.SIZE);
            case FLOAT64 -> (float) data.getAtIndex(ValueLayout.JAVA_DOUBLE_UNALIGNED, i);
            case UINT64 -> (float) wholeAt(i) + (wholeAt(i) < 0 ? 0x1p64f : 0);
            default -> (float) wholeAt(i);
          };
    }
    return values;
  }

  private long wholeAt(long i) {
    return switch (type) {
      case BOOL, UINT8 -> Byte.toUnsignedLong(data.get(ValueLayout.JAVA_BYTE, i));
      case INT8 -> data.get(ValueLayout.JAVA_BYTE, i);
      case UINT16 -> Short.toUnsignedLong(shortAt(i));
      case INT16 -> shortAt(i);
      case UINT32 -> Integer.toUnsignedLong(data.getAtIndex(ValueLayout.JAVA_INT_UNALIGNED, i));
      case INT32 -> data.getAtIndex(ValueLayout.JAVA_INT_UNALIGNED, i);
      case UINT64, INT64 -> data.getAtIndex(ValueLayout.JAVA_LONG_UNALIGNED, i);
      case FLOAT16, BFLOAT16, FLOAT32, FLOAT64 ->
          throw new IllegalStateException("the tensor is " + type + ": use toFloatArray()");
      case COMPLEX64, COMPLEX128 ->
          throw new IllegalStateException("the tensor is " + type + ": use data()");
    };
  }

  private short shortAt(long i) {
    return data.getAtIndex(ValueLayout.JAVA_SHORT_UNALIGNED, i);
  }

  @Override
  public String toString() {
    return type + Arrays.toString(shape);
  }
}
