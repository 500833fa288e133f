package io.batchbus.cli.output;

import java.math.BigDecimal;
import java.math.RoundingMode;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.OptionalLong;
import java.util.stream.Collectors;

/** Writes maps, lists, numbers and text as JSON, in ASCII. */
public final class Json {
  private Json() {}

  /** Takes names and values in turn, and keeps their order. */
  public static Map<Object, Object> object(Object... namesAndValues) {
    Map<Object, Object> object = new LinkedHashMap<>();
    for (int i = 0; i < namesAndValues.length; i += 2) {
      object.put(namesAndValues[i], namesAndValues[i + 1]);
    }
    return object;
  }

  public static String write(Object value) {
    return switch (value) {
      case OptionalLong count -> count.isPresent() ? write(count.getAsLong()) : "null";
      case Double number ->
          BigDecimal.valueOf(number)
              .setScale(4, RoundingMode.HALF_EVEN)
              .stripTrailingZeros()
              .toPlainString();
      case Number number -> number.toString();
      case List<?> list ->
          list.stream().map(Json::write).collect(Collectors.joining(", ", "[", "]"));
      case Map<?, ?> map ->
          map.entrySet().stream()
              .map(entry -> write(entry.getKey()) + ": " + write(entry.getValue()))
              .collect(Collectors.joining(", ", "{", "}"));
      default ->
          value
              .toString()
              .chars()
              .mapToObj(Json::escape)
              .collect(Collectors.joining("", "\"", "\""));
    };
  }

  private static String escape(int c) {
    if (c == '"' || c == '\\') {
      return "\\" + (char) c;
    }
    return c < ' ' || c > '~' ? "\\u%04x".formatted(c) : Character.toString(c);
  }
}
