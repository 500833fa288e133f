package io.batchbus.source;

import io.batchbus.ElementType;
import java.util.List;
import java.util.Locale;

/**
 * One named part of every row, such as the image or its label.
 *
 * @param shape the shape in one row; empty for a single number. A ragged field has room for as many
 *     values as that shape has, in any shape with as many axes
 * @param fill what pads the rows of a ragged field
 */
public record Field(String name, ElementType type, List<Integer> shape, Form form, int fill) {
  /** How a value lies in its row, and what a batch makes of it. */
  public enum Form {
    TENSOR,
    /** Text and bytes lie in a row of bytes, after their length as an int, which is -1 for none. */
    TEXT,
    BYTES,
    /** A {@link RaggedRow}. A batch is one tensor, as long on each axis as its longest row. */
    PADDED,
    /** A {@link RaggedRow}. A batch is a list with a tensor for each row. */
    LISTED
  }

  public Field {
    shape = List.copyOf(shape);
  }

  public Field(String name, ElementType type, List<Integer> shape, Form form) {
    this(name, type, shape, form, 0);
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

  public Field withName(String other) {
    return new Field(other, type, shape, form, fill);
  }

  public boolean isRagged() {
    return form == Form.PADDED || form == Form.LISTED;
  }

  /** Returns {@code text}, {@code bytes}, or the name of the element type. */
  public String typeName() {
    return form == Form.TENSOR || isRagged()
        ? type.toString()
        : form.name().toLowerCase(Locale.ROOT);
  }

  public long rowBytes() {
    long bytes = type.byteSize();
    for (int length : shape) {
      bytes = Math.multiplyExact(bytes, length);
    }
    return isRagged() ? RaggedRow.bytesFor(bytes) : bytes;
  }
}
