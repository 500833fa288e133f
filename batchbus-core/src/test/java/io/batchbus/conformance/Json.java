package io.batchbus.conformance;

import io.batchbus.reader.SharedTensor;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;

/** Writes what a batch may hold. A tensor becomes its description and its values. */
final class Json {
  private Json() {}

  static String of(Object value) {
    return switch (value) {
      case null -> "null";
      case String text ->
          text.chars().mapToObj("\\u%04x"::formatted).collect(Collectors.joining("", "\"", "\""));
      case byte[] bytes -> Arrays.toString(bytes);
      case SharedTensor tensor ->
          "[%s, %s]".formatted(of(tensor.toString()), Arrays.toString(tensor.toFloatArray()));
      case List<?> list -> list.stream().map(Json::of).toList().toString();
      case Map<?, ?> map ->
          map.entrySet().stream()
              .map(entry -> of(entry.getKey().toString()) + ": " + of(entry.getValue()))
              .collect(Collectors.joining(", ", "{", "}"));
      default -> value.toString();
    };
  }
}
