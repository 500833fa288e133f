package io.batchbus.cli.sweep;

import io.batchbus.pipeline.spec.OptionErrors;
import io.batchbus.text.Units;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** Every combination of some named values, and the command for each. */
final class ParameterGrid {
  private static final int MAX_POINTS = 10_000;
  private static final Pattern AXIS = Pattern.compile("([A-Za-z_][\\w.-]*)=(.+)", Pattern.DOTALL);
  private static final Pattern PLACEHOLDER = Pattern.compile("\\{([A-Za-z_][\\w.-]*)}");
  private static final String STREAM = "stream";

  private final List<String> command;
  private final Map<String, List<String>> axes = new LinkedHashMap<>();

  /**
   * Takes texts such as {@code lr=0.1,0.01}. A comma that belongs to a value has a backslash before
   * it. A name may stand in the command, or in the recipe's name.
   */
  ParameterGrid(List<String> typed, List<String> command, String recipe, OptionErrors errors) {
    this.command = command;
    for (String text : typed) {
      Matcher axis = AXIS.matcher(text);
      List<String> values =
          axis.matches()
              ? Stream.of(axis.group(2).split("(?<!\\\\),", -1))
                  .map(value -> value.replace("\\,", ","))
                  .toList()
              : List.of("");
      if (values.contains("")) {
        errors.add("--each must be like lr=0.1,0.01, not \"%s\"".formatted(text));
      } else if (axis.group(1).equals(STREAM) || axes.put(axis.group(1), values) != null) {
        errors.add("--each names %s, which is taken. Choose another name".formatted(axis.group(1)));
      } else if (Stream.concat(command.stream(), Stream.of(recipe))
          .noneMatch(word -> word.contains("{" + axis.group(1) + "}"))) {
        errors.add(
            "the command does not use --each %s. Put {%1$s} where its value goes"
                .formatted(axis.group(1)));
      }
    }
    if (axes.values().stream().mapToDouble(List::size).reduce(1, (a, b) -> a * b) > MAX_POINTS) {
      errors.add(
          "the grid has over %s. Give fewer values".formatted(Units.count(MAX_POINTS, "job")));
    }
  }

  /** The last name changes fastest. */
  List<Map<String, String>> points() {
    List<Map<String, String>> points = List.of(Map.of());
    for (Map.Entry<String, List<String>> axis : axes.entrySet()) {
      points =
          points.stream()
              .flatMap(
                  point ->
                      axis.getValue().stream()
                          .map(
                              value -> {
                                Map<String, String> longer = new LinkedHashMap<>(point);
                                longer.put(axis.getKey(), value);
                                return longer;
                              }))
              .toList();
    }
    return points;
  }

  /** A value never splits an argument. */
  List<String> commandFor(Map<String, String> point, String stream) {
    Map<String, String> values = new LinkedHashMap<>(point);
    values.put(STREAM, stream);
    return command.stream().map(word -> fill(word, values)).toList();
  }

  /** Fills in the placeholders. Other braces are left as they are. */
  static String fill(String text, Map<String, String> values) {
    return PLACEHOLDER
        .matcher(text)
        .replaceAll(
            found -> Matcher.quoteReplacement(values.getOrDefault(found.group(1), found.group())));
  }
}
