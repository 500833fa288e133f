package io.batchbus.source;

import static java.lang.foreign.ValueLayout.JAVA_INT;

import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.stream.IntStream;

/**
 * One row of a field whose shape differs from row to row.
 *
 * <pre>
 * | 0: an int for the length of each axis | 64: the values, without gaps | unused |
 * </pre>
 */
public record RaggedRow(Field field, MemorySegment row) {
  public static final int HEADER_BYTES = 64;

  /** Returns the size of a row that has room for values of that size. */
  static long bytesFor(long valueBytes) {
    return (1 + Math.ceilDiv(valueBytes, HEADER_BYTES)) * HEADER_BYTES;
  }

  /** Sets the shape, which must fit, and returns the memory for its values. */
  public MemorySegment allocate(List<Integer> shape) {
    for (int axis = 0; axis < shape.size(); axis++) {
      row.setAtIndex(JAVA_INT, axis, shape.get(axis));
    }
    return values();
  }

  public List<Integer> shape() {
    return IntStream.range(0, field.shape().size())
        .mapToObj(axis -> row.getAtIndex(JAVA_INT, axis))
        .toList();
  }

  public MemorySegment values() {
    long bytes = field.type().byteSize();
    for (int axis = 0; axis < field.shape().size(); axis++) {
      bytes *= row.getAtIndex(JAVA_INT, axis);
    }
    return row.asSlice(HEADER_BYTES, bytes);
  }
}
