package io.batchbus.pipeline.recipe.step;

import io.batchbus.BatchbusException;
import io.batchbus.text.Printable;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/**
 * Part of a recipe as its author wrote it, in a file or in code.
 *
 * @param content a String, Long, Double, Boolean or {@link CustomStep}, or a List or Map of values
 * @param place where it stands, for a message
 */
public record RecipeValue(Object content, String place) {

  private static final int MAX_SHOWN = 60;

  /** Takes plain Java values. */
  public static RecipeValue of(Object plain) {
    return new RecipeValue(
        switch (plain) {
          case Map<?, ?> table -> {
            Map<String, RecipeValue> entries = new LinkedHashMap<>();
            table.forEach((key, value) -> entries.put(String.valueOf(key), of(value)));
            yield entries;
          }
          case List<?> items -> items.stream().map(RecipeValue::of).toList();
          case Integer integer -> Long.valueOf(integer);
          case Float number -> Double.valueOf(number.toString());
          case Path path -> path.toString();
          default -> plain;
        },
        "in the recipe");
  }

  public boolean isTable() {
    return content instanceof Map;
  }

  public boolean isList() {
    return content instanceof List;
  }

  /** Returns a table's entries; none if it is no table. */
  public Map<String, RecipeValue> entries() {
    Map<String, RecipeValue> entries = new LinkedHashMap<>();
    if (content instanceof Map<?, ?> table) {
      table.forEach((key, value) -> entries.put((String) key, (RecipeValue) value));
    }
    return entries;
  }

  /** Returns a list's items, or else this value alone. */
  public List<RecipeValue> items() {
    return content instanceof List<?> items
        ? items.stream().map(RecipeValue.class::cast).toList()
        : List.of(this);
  }

  public BatchbusException mistake(String what) {
    return new BatchbusException(Printable.of(place + ": " + what));
  }

  /** Returns enough of it for a message. */
  String brief() {
    String text = toString();
    return text.length() > MAX_SHOWN ? text.substring(0, MAX_SHOWN) + "..." : text;
  }

  /** Returns one line that is equal for recipes that say the same, whatever their layout. */
  @Override
  public String toString() {
    Map<String, RecipeValue> entries = new TreeMap<>(entries());
    RecipeValue step = entries.remove(StepRegistry.NAME);
    return switch (content) {
      case String text -> '"' + text + '"';
      case Double number when number == number.longValue() -> Long.toString(number.longValue());
      case List<?> items -> items.toString();
      case Map<?, ?> _ when step != null && entries.isEmpty() -> step.toString();
      case Map<?, ?> _ -> (step == null ? "" : step.content) + entries.toString();
      default -> content.toString();
    };
  }
}
