package io.batchbus.pipeline.source.catalog;

import io.batchbus.BatchbusException;
import io.batchbus.text.Printable;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.function.IntFunction;
import java.util.function.Predicate;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * Finds several labels in one text, as in "cat|dog", "1 5" or "[1, 5]". The hard cases are "cat
 * dog" against "golden retriever", and "1,5" against one and a half. The column's other texts and
 * its name decide those, and {@code --classes} settles what they leave open.
 */
final class JoinedLabels {
  private static final List<String> SEPARATORS = List.of("|", ";", ",", " ");
  private static final Predicate<String> WHOLE =
      Pattern.compile("0|[1-9]\\d{0,8}").asMatchPredicate();
  private static final Predicate<String> DECIMAL =
      Pattern.compile("[-+]?\\d*,\\d+([eE][-+]?\\d+)?|[-+]?\\d+|(?i)na|n/a|#n/a|nan|null|none")
          .asMatchPredicate();
  private static final Predicate<String> NUMBER =
      Pattern.compile("[-+]?\\d+(\\.\\d*)?([eE][-+]?\\d+)?").asMatchPredicate();
  private static final Predicate<String> GROUPED =
      Pattern.compile("[-+]?\\d{1,3}((,\\d{3})+\\.|([. ]\\d{3})+,|( \\d{3})+\\.)\\d+")
          .asMatchPredicate();
  private static final Predicate<String> OBJECT =
      Pattern.compile("^[\\[\\s]*\\{\\s*[\"'][^\"']*[\"']\\s*:").asPredicate();
  private static final Predicate<String> SHORTENED =
      Pattern.compile("^\\[[^\"']*[\\d.e][\\s,]+\\.\\.\\.[\\s,]").asPredicate();
  private static final Predicate<String> PLURAL =
      Pattern.compile("(?i).*(labels|classes|categories|tags|targets|genres|attributes|_ids)")
          .asMatchPredicate();

  /** So many different texts are enough to judge a column by. */
  private static final int MAX_JUDGED = 100_000;

  private enum Verdict {
    ONE,
    SEVERAL,
    UNCLEAR
  }

  private final String name;
  private final Column.Texts column;
  private final Map<String, Integer> firstRows = new LinkedHashMap<>();

  private JoinedLabels(String name, Column.Texts column) {
    this.name = name;
    this.column = column;
    for (int row = 0; row < column.rows() && firstRows.size() < MAX_JUDGED; row++) {
      firstRows.putIfAbsent(textOf(row), row);
    }
    firstRows.remove("");
  }

  static boolean isPlural(String name) {
    return PLURAL.test(name);
  }

  /** Returns the labels of each row, or nothing if each text is one label. */
  static Optional<Column.Lists> split(
      Table table, String name, Column.Texts column, ListingContext context) {
    JoinedLabels labels = new JoinedLabels(name, column);
    Optional<Column.Lists> lists = labels.split(table, context);
    return lists.isEmpty() && context.isMultiHot() ? Optional.of(labels.splitAt("\n")) : lists;
  }

  private Optional<Column.Lists> split(Table table, ListingContext context) {
    IntFunction<String> where = table::where;
    Set<String> texts = firstRows.keySet();
    Optional<Set<String>> pinned = context.classes().map(Set::copyOf);
    if (texts.isEmpty() || pinned.filter(classes -> classes.containsAll(texts)).isPresent()) {
      return Optional.empty();
    }
    refuseShortened(where);
    if (texts.stream().anyMatch(OBJECT)) {
      throw notLabels(where);
    }
    if (texts.stream().anyMatch(text -> text.startsWith("[") && text.endsWith("]"))
        || texts.stream().allMatch(text -> ListSyntax.parse(text).isPresent())) {
      return bracketed(where);
    }
    Optional<String> found =
        SEPARATORS.stream()
            .filter(mark -> texts.stream().anyMatch(text -> text.contains(mark)))
            .findFirst();
    if (found.isEmpty()) {
      return Optional.empty();
    }
    String separator = found.get();
    List<List<String>> lists = texts.stream().map(text -> parts(text, separator)).toList();
    List<String> items = lists.stream().flatMap(List::stream).distinct().toList();
    Verdict verdict;
    if (pinned.isPresent()) {
      boolean fits =
          items.stream().allMatch(WHOLE)
              || items.stream()
                  .anyMatch(item -> pinned.get().contains(item) && !texts.contains(item))
              || pinned.get().containsAll(items);
      verdict = fits ? Verdict.SEVERAL : Verdict.ONE;
    } else if (separator.equals(",") && texts.stream().allMatch(DECIMAL)) {
      verdict = judgeCommas(lists, table.hasDecimalCommas());
    } else if (texts.stream().anyMatch(GROUPED)) {
      verdict = Verdict.ONE;
    } else if (items.stream().allMatch(NUMBER)) {
      verdict = Verdict.SEVERAL;
    } else {
      verdict = separator.equals("|") ? Verdict.SEVERAL : judgeNames(lists, separator);
    }
    String example =
        texts.stream().filter(text -> text.contains(separator)).findFirst().orElseThrow();
    if (verdict == Verdict.UNCLEAR) {
      throw new UnclearLabelsException(
          Printable.of(
              "%s has \"%s\" in the column \"%s\", which may be one label or several. %s"
                  .formatted(
                      where.apply(Objects.requireNonNull(firstRows.get(example))),
                      example,
                      name,
                      DECIMAL.test(example)
                          ? "Write a fraction as in 1.5, or list the classes with --classes"
                          : "List the classes with --classes, or put | between labels")));
    }
    if (verdict == Verdict.ONE && isPlural(name) && pinned.isEmpty() && !DECIMAL.test(example)) {
      context.warn(
          Printable.of(
              "\"%s\" in the column \"%s\" is taken as one class. If it is several, list the classes with --classes"
                  .formatted(example, name)));
    }
    return verdict == Verdict.ONE ? Optional.empty() : Optional.of(splitAt(separator));
  }

  private void refuseShortened(IntFunction<String> where) {
    for (Map.Entry<String, Integer> first : firstRows.entrySet()) {
      if (SHORTENED.test(first.getKey())) {
        throw Labels.error(
            where.apply(first.getValue()),
            "has \"...\" for most of its list in the column \"%s\", as numpy prints a long array. Write it with tolist()"
                .formatted(name));
      }
    }
  }

  private Column.Lists splitAt(String separator) {
    return ListSyntax.columnOf(column.rows(), row -> parts(textOf(row), separator)).orElseThrow();
  }

  /** A label without brackets is a list of one. Among such names, "[noise]" is one more. */
  private Optional<Column.Lists> bracketed(IntFunction<String> where) {
    if (firstRows.keySet().stream().allMatch(text -> text.matches("[^\\[]*|\\[[\\p{L}_]+]"))
        && firstRows.keySet().stream().anyMatch(text -> ListSyntax.parse(text).isEmpty())) {
      return Optional.empty();
    }
    Optional<Column.Lists> lists =
        ListSyntax.columnOf(
            column.rows(),
            row ->
                textOf(row).isEmpty()
                    ? null
                    : ListSyntax.parse(textOf(row)).orElse(List.of(textOf(row))));
    return Optional.of(lists.orElseThrow(() -> notLabels(where)));
  }

  private BatchbusException notLabels(IntFunction<String> where) {
    return Labels.error(
        where.apply(0),
        "starts the column \"%s\", which holds objects or uneven lists, and so no labels. Rename it, or name the labels with --label-column"
            .formatted(name));
  }

  /** No list of classes has "05" or "-1", or one class twice. */
  private Verdict judgeCommas(List<List<String>> lists, boolean hasDecimalCommas) {
    boolean areDecimals =
        lists.stream().anyMatch(list -> !list.stream().allMatch(WHOLE) || repeats(list));
    if (isPlural(name)) {
      return areDecimals ? Verdict.UNCLEAR : Verdict.SEVERAL;
    }
    return areDecimals || (hasDecimalCommas && !name.matches("(?i).*(label|class|cls|category).*"))
        ? Verdict.ONE
        : Verdict.UNCLEAR;
  }

  /**
   * The labels in a list also occur alone, or at other places in other lists. The words of a name
   * keep to their places, as in "red apple", "green apple" and "red pear".
   */
  private Verdict judgeNames(List<List<String>> lists, String separator) {
    Set<String> alone = firstRows.keySet();
    List<List<String>> joined = lists.stream().filter(list -> list.size() > 1).toList();
    if (joined.isEmpty()) {
      return Verdict.ONE;
    }
    Set<String> firsts = joined.stream().map(List::getFirst).collect(Collectors.toSet());
    Set<String> others =
        joined.stream().flatMap(list -> list.stream().skip(1)).collect(Collectors.toSet());
    Predicate<String> moves =
        part -> alone.contains(part) || (firsts.contains(part) && others.contains(part));
    long parts = lists.stream().flatMap(List::stream).distinct().count();
    boolean recombine =
        half(joined, list -> list.stream().allMatch(moves))
            || (lists.size() >= 2 * parts && half(joined, list -> list.stream().anyMatch(moves)));
    boolean allOccurAlone = joined.stream().allMatch(alone::containsAll);
    boolean hasSpaces = separator.equals(" ");
    boolean isTight =
        !hasSpaces && alone.stream().noneMatch(text -> text.contains(separator + " "));
    if (!isPlural(name)) {
      // "blue green" may be a class beside "blue" and "green".
      return allOccurAlone && !hasSpaces
          ? Verdict.SEVERAL
          : recombine || isTight ? Verdict.UNCLEAR : Verdict.ONE;
    }
    if (allOccurAlone || isTight || (recombine && lists.size() >= parts)) {
      return Verdict.SEVERAL;
    }
    return recombine || half(joined, list -> list.stream().anyMatch(moves))
        ? Verdict.UNCLEAR
        : Verdict.ONE;
  }

  private static boolean half(List<List<String>> lists, Predicate<List<String>> test) {
    return 2 * lists.stream().filter(test).count() >= lists.size();
  }

  private static boolean repeats(List<String> list) {
    return Set.copyOf(list).size() < list.size();
  }

  private String textOf(int row) {
    return Labels.normalize(Objects.requireNonNullElse(column.text(row), ""));
  }

  private static List<String> parts(String text, String separator) {
    return Stream.of(text.split(separator.equals("|") ? "\\|" : separator, -1))
        .map(String::strip)
        .filter(part -> !part.isEmpty())
        .toList();
  }
}
