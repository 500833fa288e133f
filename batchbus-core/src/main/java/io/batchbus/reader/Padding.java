package io.batchbus.reader;

import io.batchbus.ElementType;
import io.batchbus.source.Field;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Collectors;

/**
 * What fills up rows of unequal shape: a number for some fields, and one for all others.
 *
 * @param ragged the number for each of the stream's ragged fields that is padded, and stays no list
 */
record Padding(
    Map<String, Double> byField, Optional<Double> otherwise, Map<String, Double> ragged) {
  static final Padding NONE = new Padding(Map.of(), Optional.empty());

  Padding(Map<String, Double> byField, Optional<Double> otherwise) {
    this(byField, otherwise, Map.of());
  }

  /** Returns it for a stream of those fields. A list is padded only if the reader names it. */
  Padding forFields(List<Field> fields) {
    return new Padding(
        byField,
        otherwise,
        fields.stream()
            .filter(
                each ->
                    each.form() == Field.Form.PADDED
                        || (each.isRagged() && byField.containsKey(each.name())))
            .collect(Collectors.toMap(Field::name, this::fillOf)));
  }

  /** A mask keeps its ignore index, unless the reader names it. */
  private double fillOf(Field field) {
    return byField.getOrDefault(
        field.name(), field.fill() == 0 ? otherwise.orElse(0.0) : field.fill());
  }

  Optional<Double> of(String field) {
    return Optional.ofNullable(byField.get(field)).or(() -> otherwise);
  }

  /** Returns the bytes of one element, unless the type cannot hold that number. */
  static Optional<MemorySegment> element(ElementType type, double value) {
    int bits = Byte.SIZE * type.byteSize();
    long whole = (long) value;
    boolean fits =
        switch (type) {
          case BOOL -> value == 0 || value == 1;
          case INT8, INT16, INT32, INT64 ->
              value == (double) whole && whole >> (bits - 1) == whole >> (Long.SIZE - 1);
          case UINT8, UINT16, UINT32, UINT64 ->
              value == (double) whole && whole >= 0 && whole >> (bits - 1) <= 1;
          default -> true;
        };
    long pattern =
        switch (type) {
          case FLOAT16 -> Float.floatToFloat16((float) value);
          case BFLOAT16 -> Float.floatToIntBits((float) value) >> Short.SIZE;
          case FLOAT32, COMPLEX64 -> Integer.toUnsignedLong(Float.floatToIntBits((float) value));
          case FLOAT64, COMPLEX128 -> Double.doubleToLongBits(value);
          default -> whole;
        };
    // Every supported machine is little-endian, so the element is the start of these.
    MemorySegment bytes = MemorySegment.ofArray(new long[] {pattern, 0});
    return fits ? Optional.of(bytes.asSlice(0, type.byteSize())) : Optional.empty();
  }
}
