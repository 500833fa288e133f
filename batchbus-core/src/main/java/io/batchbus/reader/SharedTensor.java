package io.batchbus.reader;

import io.batchbus.ElementType;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;

/**
 * One field of a batch, in row-major order. You may write to it: nobody else sees that. Once its
 * batch is closed, any access to the memory throws {@link IllegalStateException}.
 */
public final class SharedTensor {
  private final ElementType type;
  private final long[] shape;
  private final MemorySegment data;

  SharedTensor(ElementType type, long[] shape, MemorySegment data) {
    this.type = type;
    this.shape = shape;
    this.data = data;
  }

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

  /** Returns a copy of an {@code int64} tensor, such as the labels. */
  public long[] toLongArray() {
    if (type != ElementType.INT64) {
      throw new IllegalStateException("the tensor is " + type + ", not int64: use toFloatArray()");
    }
    return data.toArray(ValueLayout.JAVA_LONG);
  }

  /** Returns a copy with each element converted to a float. */
  public float[] toFloatArray() {
    if (type == ElementType.FLOAT32) {
      return data.toArray(ValueLayout.JAVA_FLOAT);
    }
    float[] values = new float[Math.toIntExact(data.byteSize() / type.byteSize())];
    for (int i = 0; i < values.length; i++) {
      values[i] =
          switch (type) {
            case UINT8 -> Byte.toUnsignedInt(data.getAtIndex(ValueLayout.JAVA_BYTE, i));
            case INT64 -> (float) data.getAtIndex(ValueLayout.JAVA_LONG, i);
            case FLOAT16 -> Float.float16ToFloat(data.getAtIndex(ValueLayout.JAVA_SHORT, i));
            case FLOAT32 -> data.getAtIndex(ValueLayout.JAVA_FLOAT, i);
          };
    }
    return values;
  }

  @Override
  public String toString() {
    return type + Arrays.toString(shape);
  }
}
