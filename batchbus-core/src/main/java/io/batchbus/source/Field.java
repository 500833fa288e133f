package io.batchbus.source;

import io.batchbus.ElementType;
import java.util.List;

/**
 * One named part of every row, such as the image or its label.
 *
 * @param shape the shape in one row; empty for a single number
 */
public record Field(String name, ElementType type, List<Integer> shape) {
  public Field {
    shape = List.copyOf(shape);
  }

  public long rowBytes() {
    long bytes = type.byteSize();
    for (int length : shape) {
      bytes = Math.multiplyExact(bytes, length);
    }
    return bytes;
  }
}
