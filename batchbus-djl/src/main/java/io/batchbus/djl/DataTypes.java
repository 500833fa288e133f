package io.batchbus.djl;

import ai.djl.ndarray.types.DataType;
import io.batchbus.BatchbusException;
import io.batchbus.ElementType;
import java.util.Map;
import java.util.Optional;

/** The element types that DJL's engines take. bfloat16 is not one: it crashes the JVM. */
final class DataTypes {
  private static final Map<ElementType, DataType> TYPES =
      Map.of(
          ElementType.BOOL, DataType.BOOLEAN,
          ElementType.UINT8, DataType.UINT8,
          ElementType.INT8, DataType.INT8,
          ElementType.INT32, DataType.INT32,
          ElementType.INT64, DataType.INT64,
          ElementType.FLOAT16, DataType.FLOAT16,
          ElementType.FLOAT32, DataType.FLOAT32,
          ElementType.FLOAT64, DataType.FLOAT64);

  private DataTypes() {}

  static Optional<DataType> toDataType(ElementType type) {
    return Optional.ofNullable(TYPES.get(type));
  }

  static ElementType toElementType(DataType type) {
    return TYPES.keySet().stream()
        .filter(key -> TYPES.get(key) == type)
        .findAny()
        .orElseThrow(
            () ->
                new BatchbusException(
                    "cannot share an array of %s. Convert it with toType()".formatted(type)));
  }
}
