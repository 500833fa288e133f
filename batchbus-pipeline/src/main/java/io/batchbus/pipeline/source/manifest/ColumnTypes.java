package io.batchbus.pipeline.source.manifest;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.Column;
import io.batchbus.pipeline.source.catalog.ListSyntax;
import io.batchbus.text.Printable;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.function.Consumer;
import java.util.function.IntFunction;
import java.util.function.Predicate;
import java.util.function.UnaryOperator;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Finds the type of a column from its cells.
 *
 * @param where names a row for a person
 */
record ColumnTypes(
    String name, List<@Nullable String> cells, IntFunction<String> where, Consumer<String> warn) {
  private static final Set<String> NOTHING = Set.of("", "na", "n/a", "#n/a", "nan", "null", "none");
  private static final Predicate<String> TEXT_NAME =
      matcher(
          "(.*_)?(caption|text|txt|transcript|transcription|sentence|prompt|description|title|question|answer|translation)s?(_?\\d+)?");
  private static final Predicate<String> TRUTH = matcher("(?i)true|false");
  private static final Predicate<String> WHOLE = matcher("[-+]?(0|[1-9]\\d{0,17})");

  /** Digits after a leading zero, or too many of them, are an identifier. */
  private static final String NUMBER =
      "[-+]?((0|[1-9]\\d{0,17})(%1$s\\d*)?|%1$s\\d+)([eE][-+]?\\d+)?|[-+]?(?i:inf(inity)?)";

  private static final Predicate<String> WITH_POINT = matcher(NUMBER.formatted("\\."));
  private static final Predicate<String> WITH_COMMA = matcher(NUMBER.formatted(","));
  private static final Predicate<String> THOUSANDS = matcher("[-+]?[1-9]\\d{0,2},\\d{3}");

  private static final String GROUPED = "[-+]?[1-9]\\d{0,2}([%s' \u00a0\u202f]\\d{3}){1,5}(%s\\d+)";
  private static final Predicate<String> GROUPED_WITH_POINT =
      matcher(GROUPED.formatted(",", "\\."));
  private static final Predicate<String> GROUPED_WITH_COMMA = matcher(GROUPED.formatted(".", ","));
  private static final Predicate<String> WHOLE_BEFORE_POINT =
      matcher(GROUPED.formatted(",", "\\.") + "?");
  private static final Predicate<String> WHOLE_BEFORE_COMMA =
      matcher(GROUPED.formatted(".", ",") + "?");
  private static final Pattern GROUP_MARKS = Pattern.compile("[' \u00a0\u202f]");

  private static Predicate<String> matcher(String pattern) {
    return Pattern.compile(pattern).asMatchPredicate();
  }

  /** A caption may well be a number, or "None". */
  static boolean isTextName(String name) {
    return TEXT_NAME.test(name) && !name.matches("(n|num|has|is)_.*");
  }

  static boolean isGiven(@Nullable String cell) {
    return cell != null
        && (cell.length() > "#n/a".length() || !NOTHING.contains(cell.toLowerCase(Locale.ROOT)));
  }

  /** Takes cells of JSON. They stay text unless all are lists of numbers or of texts. */
  Column asLists() {
    boolean areLists =
        cells.stream()
            .allMatch(
                cell ->
                    cell == null || (cell.startsWith("[") && ListSyntax.parse(cell).isPresent()));
    Optional<Column.Lists> lists =
        areLists
            ? ListSyntax.columnOf(
                cells.size(),
                row -> Optional.ofNullable(cells.get(row)).flatMap(ListSyntax::parse).orElse(null))
            : Optional.empty();
    return lists.isPresent() ? lists.get() : new Column.Texts(cells);
  }

  Column asNumbersOrText() {
    long count = given().count();
    boolean hasGaps = count < cells.size();
    if (count == 0) {
      return new Column.Texts(cells);
    }
    boolean isWhole = given().allMatch(WHOLE);
    if (isWhole
        && hasGaps
        && given().anyMatch(cell -> Math.abs(Long.parseLong(cell)) > Column.Doubles.MAX_EXACT)) {
      return new Column.Texts(cells); // As floats, which have a NaN, they would be rounded.
    }
    if (isWhole || given().allMatch(TRUTH)) {
      return hasGaps
          ? numbers(cell -> cell)
          : new Column.Longs(
              cells.stream()
                  .mapToLong(cell -> Long.parseLong(digits(Objects.requireNonNull(cell))))
                  .toArray());
    }
    if (given().allMatch(WITH_POINT)
        || (given().allMatch(WITH_COMMA) && !given().allMatch(WHOLE.or(THOUSANDS)))) {
      return numbers(cell -> cell.replace(',', '.'));
    }
    // Only a fraction after the groups tells 1,200,300 from a list, or 10.100.200.250 from an
    // address.
    Predicate<String> pointStyle = WITH_POINT.or(WHOLE_BEFORE_POINT);
    Predicate<String> commaStyle = WITH_COMMA.or(WHOLE_BEFORE_COMMA);
    if (given().allMatch(pointStyle) && given().anyMatch(GROUPED_WITH_POINT)) {
      return numbers(cell -> GROUP_MARKS.matcher(cell).replaceAll("").replace(",", ""));
    }
    if (given().allMatch(commaStyle) && given().anyMatch(GROUPED_WITH_COMMA)) {
      return numbers(
          cell -> GROUP_MARKS.matcher(cell).replaceAll("").replace(".", "").replace(',', '.'));
    }
    String odd = given().filter(WITH_POINT.negate()).findFirst().orElseThrow();
    String place =
        "%s has \"%s\" in the column \"%s\"".formatted(where.apply(cells.indexOf(odd)), odd, name);
    if (given().allMatch(pointStyle.or(commaStyle))) {
      String why =
          !given().allMatch(pointStyle) && !given().allMatch(commaStyle)
              ? "which has both decimal points and decimal commas"
              : THOUSANDS.test(odd)
                  ? "which can be read in two ways"
                  : "which may be one number or several";
      throw new BatchbusException(
          Printable.of("%s, %s. Write numbers as in 1234.5".formatted(place, why)));
    }
    if (2 * given().filter(WITH_POINT).count() > count) {
      warn.accept(Printable.of(place + ", so all of it is text, though most of it is numbers"));
    }
    return new Column.Texts(cells);
  }

  private Stream<String> given() {
    return cells.stream().filter(ColumnTypes::isGiven).map(Objects::requireNonNull);
  }

  /** The function writes a cell with a decimal point and no groups. */
  private Column numbers(UnaryOperator<String> plain) {
    double[] values = new double[cells.size()];
    Arrays.setAll(
        values,
        row -> {
          String cell = cells.get(row);
          return cell != null && isGiven(cell)
              ? Double.parseDouble(digits(plain.apply(cell)))
              : Double.NaN;
        });
    return new Column.Doubles(values);
  }

  private static String digits(String cell) {
    return switch (cell.toLowerCase(Locale.ROOT)) {
      case "true" -> "1";
      case "false" -> "0";
      case "inf", "+inf", "infinity", "+infinity" -> "Infinity";
      case "-inf", "-infinity" -> "-Infinity";
      default -> cell;
    };
  }
}
