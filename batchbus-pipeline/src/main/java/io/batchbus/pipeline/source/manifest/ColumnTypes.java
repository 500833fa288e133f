package io.batchbus.pipeline.source.manifest;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.Column;
import io.batchbus.text.Printable;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.function.Consumer;
import java.util.function.Predicate;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** Finds the type of a column from its cells. */
final class ColumnTypes {
  private static final Set<String> NOTHING = Set.of("", "na", "n/a", "#n/a", "nan", "null", "none");
  private static final Predicate<String> TRUTH =
      Pattern.compile("(?i)true|false").asMatchPredicate();
  private static final Predicate<String> WHOLE =
      Pattern.compile("[-+]?(0|[1-9]\\d{0,17})").asMatchPredicate();

  /** Digits after a leading zero, or too many of them, are an identifier. */
  private static final String NUMBER =
      "[-+]?((0|[1-9]\\d{0,17})(%1$s\\d*)?|%1$s\\d+)([eE][-+]?\\d+)?|[-+]?(?i:inf(inity)?)";

  private static final Predicate<String> WITH_POINT =
      Pattern.compile(NUMBER.formatted("\\.")).asMatchPredicate();
  private static final Predicate<String> WITH_COMMA =
      Pattern.compile(NUMBER.formatted(",")).asMatchPredicate();
  private static final Predicate<String> GROUPED =
      Pattern.compile("[-+]?[1-9]\\d{0,2}([,.' \u00a0\u202f]\\d{3})+([.,]\\d+)?")
          .asMatchPredicate();
  private static final Predicate<String> THOUSANDS =
      Pattern.compile("[-+]?[1-9]\\d{0,2},\\d{3}").asMatchPredicate();

  private ColumnTypes() {}

  static Column type(
      String name, List<@Nullable String> cells, ManifestCells rows, Consumer<String> warn) {
    List<String> given = new ArrayList<>();
    for (String cell : cells) {
      if (isGiven(cell)) {
        given.add(Objects.requireNonNull(cell));
      }
    }
    if (given.isEmpty() || rows.quoted.contains(name)) {
      return new Column.Texts(cells);
    }
    if (given.size() < cells.size()
        && given.stream().allMatch(WHOLE)
        && given.stream()
            .anyMatch(cell -> Math.abs(Long.parseLong(cell)) > Column.Doubles.MAX_EXACT)) {
      return new Column.Texts(cells); // As floats, which have a NaN, they would be rounded.
    }
    if (given.stream().allMatch(WHOLE) || given.stream().allMatch(TRUTH)) {
      return given.size() < cells.size()
          ? numbers(cells)
          : new Column.Longs(
              given.stream().mapToLong(cell -> Long.parseLong(digits(cell))).toArray());
    }
    if (given.stream().allMatch(WITH_POINT)
        || (given.stream().allMatch(WITH_COMMA) && !given.stream().allMatch(WHOLE.or(THOUSANDS)))) {
      return numbers(cells);
    }
    Optional<String> odd = given.stream().filter(WITH_POINT.negate()).findFirst();
    String where =
        "%s has \"%s\" in the column \"%s\""
            .formatted(rows.where(cells.indexOf(odd.orElseThrow())), odd.orElseThrow(), name);
    if (given.stream().allMatch(WITH_POINT.or(WITH_COMMA).or(GROUPED))) {
      throw new BatchbusException(
          Printable.of(where + ", which can be read in two ways. Write numbers as in 1234.5"));
    }
    if (2 * given.stream().filter(WITH_POINT).count() > given.size()) {
      warn.accept(Printable.of(where + ", so all of it is text, though most of it is numbers"));
    }
    return new Column.Texts(cells);
  }

  private static boolean isGiven(@Nullable String cell) {
    return cell != null
        && (cell.length() > "#n/a".length() || !NOTHING.contains(cell.toLowerCase(Locale.ROOT)));
  }

  private static Column numbers(List<@Nullable String> cells) {
    double[] values = new double[cells.size()];
    Arrays.setAll(
        values,
        row ->
            isGiven(cells.get(row))
                ? Double.parseDouble(digits(Objects.requireNonNull(cells.get(row))))
                : Double.NaN);
    return new Column.Doubles(values);
  }

  private static String digits(String cell) {
    return cell.equalsIgnoreCase("true")
        ? "1"
        : cell.equalsIgnoreCase("false")
            ? "0"
            : cell.replace(',', '.').replaceFirst("(?i)inf(inity)?", "Infinity");
  }
}
