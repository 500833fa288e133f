package io.batchbus.source;

import io.batchbus.ElementType;
import java.util.List;
import java.util.Locale;

/**
 * One named part of every row, such as the image or its label.
 *
 * @param shape the shape in one row; empty for a single number
 */
public record Field(String name, ElementType type, List<Integer> shape, Form form) {
  /** Text and bytes lie in a row of bytes, after their length as an int, which is -1 for none. */
  public enum Form {
    TENSOR,
    TEXT,
    BYTES
  }

  public Field {
    shape = List.copyOf(shape);
  }

  public Field(String name, ElementType type, List<Integer> shape) {
    this(name, type, shape, Form.TENSOR);
  }

  /** Returns a field for text or bytes of up to that length. */
  public static Field upTo(String name, Form form, int bytes) {
    return new Field(
        name,
        ElementType.UINT8,
        List.of((Math.ceilDiv(bytes, Integer.BYTES) + 1) * Integer.BYTES),
        form);
  }

  /** Returns {@code text}, {@code bytes}, or the name of the element type. */
  public String typeName() {
    return form == Form.TENSOR ? type.toString() : form.name().toLowerCase(Locale.ROOT);
  }

  public long rowBytes() {
    long bytes = type.byteSize();
    for (int length : shape) {
      bytes = Math.multiplyExact(bytes, length);
    }
    return bytes;
  }
}
