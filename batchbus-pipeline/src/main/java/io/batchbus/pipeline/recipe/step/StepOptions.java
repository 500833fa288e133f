package io.batchbus.pipeline.recipe.step;

import io.batchbus.BatchbusException;
import io.batchbus.text.Units;
import java.math.BigDecimal;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** The options of a step or a field, read with their types and limits. */
public final class StepOptions {
  private final String owner;
  private final RecipeValue table;
  private final Map<String, RecipeValue> entries;

  /** Refuses any option that is not among the names. */
  public StepOptions(String owner, RecipeValue table, List<String> names) {
    this.owner = owner;
    this.table = table;
    entries = table.entries();
    entries.forEach(
        (name, value) -> {
          if (!names.contains(name)) {
            throw value.mistake(
                "%s has no option \"%s\". %s"
                    .formatted(owner, name, NearestName.hint(name, names)));
          }
        });
  }

  /** Returns those of a step, beside its name. */
  public static StepOptions ofStep(RecipeValue step, List<String> names) {
    Map<String, RecipeValue> entries = step.entries();
    entries.remove(StepRegistry.NAME);
    return new StepOptions(
        StepRegistry.nameOf(step), new RecipeValue(entries, step.place()), names);
  }

  public boolean has(String name) {
    return entries.containsKey(name);
  }

  public RecipeValue get(String name) {
    RecipeValue value = entries.get(name);
    if (value == null) {
      throw mistake("needs " + name);
    }
    return value;
  }

  public BatchbusException mistake(String what) {
    return table.mistake(owner + " " + what);
  }

  /** Says what an option must be instead. */
  public BatchbusException mustBe(String name, String rule) {
    RecipeValue value = get(name);
    return value.mistake(
        "%s has %s = %s, which must be %s".formatted(owner, name, value.brief(), rule));
  }

  public String text(String name) {
    if (get(name).content() instanceof String text && !text.isEmpty()) {
      return text;
    }
    throw mustBe(name, "a text in quotes");
  }

  public boolean isOn(String name) {
    if (has(name) && !(get(name).content() instanceof Boolean)) {
      throw mustBe(name, "true or false");
    }
    return has(name) && get(name).content().equals(true);
  }

  /** Returns the choice that has that name, in lower case. */
  public <T> T choice(String name, List<T> choices, T fallback) {
    if (!has(name)) {
      return fallback;
    }
    List<String> names =
        choices.stream().map(choice -> String.valueOf(choice).toLowerCase(Locale.ROOT)).toList();
    int place = names.indexOf(text(name).toLowerCase(Locale.ROOT));
    if (place < 0) {
      throw get(name)
          .mistake(
              "%s has no %s \"%s\". %s"
                  .formatted(owner, name, text(name), NearestName.hint(text(name), names)));
    }
    return choices.get(place);
  }

  /** Returns a list that has one of those lengths. A number counts as a list of one. */
  public List<Double> numbers(String name, double least, double most, int... lengths) {
    return read(name, least, most, false, lengths);
  }

  public List<Integer> integers(String name, int least, int most, int... lengths) {
    return read(name, least, most, true, lengths).stream().map(Double::intValue).toList();
  }

  public double number(String name, double least, double most) {
    return numbers(name, least, most, 1).getFirst();
  }

  public double number(String name, double least, double most, double fallback) {
    return has(name) ? number(name, least, most) : fallback;
  }

  public int integer(String name, int least, int most) {
    return integers(name, least, most, 1).getFirst();
  }

  public int integer(String name, int least, int most, int fallback) {
    return has(name) ? integer(name, least, most) : fallback;
  }

  /** Reads {@code [low, high]}, or one number for both. */
  public Range range(String name, double least, double most) {
    List<Double> ends = numbers(name, least, most, 1, 2);
    if (ends.getFirst() > ends.getLast()) {
      throw mustBe(name, "[low, high], the lower first");
    }
    return new Range(ends.getFirst(), ends.getLast());
  }

  public Range range(String name, double least, double most, Range fallback) {
    return has(name) ? range(name, least, most) : fallback;
  }

  /** Reads {@code [low, high]}, or the distance of both from a centre. */
  public Range around(String name, double centre, double least, double most) {
    if (get(name).items().size() != 1) {
      return range(name, least, most);
    }
    double reach = number(name, 0, most - centre, 0);
    return new Range(Math.max(least, centre - reach), centre + reach);
  }

  private List<Double> read(
      String name, double least, double most, boolean isInteger, int[] lengths) {
    List<Double> numbers =
        get(name).items().stream()
            .map(item -> item.content() instanceof Number n ? n.doubleValue() : Double.NaN)
            .toList();
    if (IntStream.of(lengths).anyMatch(length -> length == numbers.size())
        && numbers.stream().allMatch(n -> n >= least && n <= most && (!isInteger || n % 1 == 0))) {
      return numbers;
    }
    String type = isInteger ? "whole number" : "number";
    String forms =
        IntStream.of(lengths)
            .distinct()
            .mapToObj(n -> n == 1 ? "a " + type : "a list of " + Units.count(n, type))
            .collect(Collectors.joining(" or "));
    throw mustBe(name, "%s from %s to %s".formatted(forms, plain(least), plain(most)));
  }

  private static String plain(double number) {
    return BigDecimal.valueOf(number).stripTrailingZeros().toPlainString();
  }
}
