package io.batchbus.pipeline.source.catalog;

import io.batchbus.BatchbusException;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * The column of a table that holds its labels. It has either classes or targets.
 *
 * @param targets numbers that are served as they are, as for a regression
 */
record LabelColumn(String name, Optional<Labels> labels, Optional<Column> targets) {
  /** Such a column is the label, whatever other columns there are. */
  private static final Set<String> CLEAR_NAMES = Set.of("label", "labels", "fine_label");

  /** Larger whole numbers are served as they are too, but as no classes. */
  private static final int MAX_CLASS = 999_999_999;

  static Optional<LabelColumn> find(Table table, ListingContext context) {
    Optional<String> chosen = context.labelColumn().map(table::nameOf);
    if (chosen.isPresent() && !table.names().contains(chosen.get())) {
      if (chosen.get().equals(Table.NO_LABELS)) {
        return Optional.empty();
      }
      throw new BatchbusException(
          Printable.of(
              "the source has no column \"%s\". It has: %s. Name one with --label-column"
                  .formatted(chosen.get(), String.join(", ", table.names()))));
    }
    List<String> candidates = chosen.map(List::of).orElseGet(() -> candidates(table, context));
    for (String name : candidates) {
      Optional<LabelColumn> found = read(table, name, context);
      if (found.isPresent()) {
        if (!CLEAR_NAMES.contains(name)) {
          requireAlone(
              table, name, candidates.subList(candidates.indexOf(name), candidates.size()));
        }
        context.report().labels(found.get().describe());
        return found;
      }
    }
    return Optional.empty();
  }

  /** A column of masks' paths may be called "label" too. */
  private static List<String> candidates(Table table, ListingContext context) {
    List<String> named =
        table.labelNames().stream()
            .filter(table.names()::contains)
            .filter(
                name ->
                    !MediaType.namesFile(
                        table.asWritten(name).firstText().orElse(""), context.mediaTypes()))
            .toList();
    return named.isEmpty()
        ? table.names().stream().filter(name -> !table.classes(name).isEmpty()).toList()
        : named;
  }

  /** Another likely column is no rival if it has the same classes under other names. */
  private static void requireAlone(Table table, String name, List<String> candidates) {
    for (String other : candidates) {
      if (!other.equals(name) && !agree(table.asWritten(name), table.asWritten(other))) {
        throw new BatchbusException(
            Printable.of(
                "the columns \"%s\" and \"%s\" could each be the label, and they differ. Name one with --label-column"
                    .formatted(name, other)));
      }
    }
  }

  private static boolean agree(Column first, Column second) {
    Map<String, String> forward = new HashMap<>();
    Map<String, String> backward = new HashMap<>();
    for (int row = 0; row < first.rows(); row++) {
      String one = String.valueOf(first.text(row));
      String other = String.valueOf(second.text(row));
      if (!forward.computeIfAbsent(one, _ -> other).equals(other)
          || !backward.computeIfAbsent(other, _ -> one).equals(one)) {
        return false;
      }
    }
    return true;
  }

  /**
   * Returns nothing for a column that the user did not name, and that holds no labels after all.
   */
  private static Optional<LabelColumn> read(Table table, String name, ListingContext context) {
    Column values = table.asWritten(name);
    if (context.labelColumn().isEmpty() && values.firstText().isEmpty()) {
      context.warn(
          Printable.of("the column \"%s\" is empty, so it gives no labels".formatted(name)));
      return Optional.empty();
    }
    table.requireOneKind(name);
    Optional<Column.Lists> lists =
        switch (values) {
          case Column.Lists stored -> Optional.of(stored);
          case Column.Texts texts -> JoinedLabels.split(table, name, texts, context);
          default -> Optional.empty();
        };
    if (lists.isPresent()) {
      return new LabelLists(table, name, lists.get(), context).read();
    }
    Optional<List<String>> pinned = context.classes();
    Column typed = values instanceof Column.Texts && pinned.isEmpty() ? table.column(name) : values;
    boolean isLarge = pinned.isEmpty() && typed.hasNumber(number -> Math.abs(number) > MAX_CLASS);
    if (isLarge || typed.hasNumber(number -> number % 1 != 0)) {
      return Optional.of(ofTargets(name, typed));
    }
    // A column of integers that has lost its names takes the pinned ones, unless those are numbers.
    boolean arePlaces =
        table.cells(name).isEmpty()
            && values instanceof Column.Longs
            && pinned
                .filter(all -> all.stream().noneMatch(Labels.WHOLE.asMatchPredicate()))
                .isPresent();
    Labels labels;
    if (!table.classes(name).isEmpty() && !(values instanceof Column.Texts)) {
      labels = declared(table, name, values, context);
    } else if (arePlaces) {
      labels = Labels.ofDeclared(values, pinned.orElseThrow(), pinned, table::where);
    } else {
      labels = Labels.of(pinned.isEmpty() ? plain(values, typed) : values, pinned, table::where);
    }
    return Optional.of(of(name, context.isMultiHot() ? labels.asMultiHot() : labels));
  }

  /** Whole numbers that are written as 2.00 or 2e+00 would otherwise be taken for names. */
  private static Column plain(Column values, Column typed) {
    return typed instanceof Column.Doubles
        ? new Column.Texts(
            new ComputedList<@Nullable String>(
                typed.rows(),
                row ->
                    Double.isNaN(typed.number(row))
                        ? values.text(row)
                        : Long.toString((long) typed.number(row))))
        : values;
  }

  private static Labels declared(Table table, String name, Column values, ListingContext context) {
    long unlabelled = IntStream.range(0, values.rows()).filter(n -> values.number(n) < 0).count();
    if (unlabelled > 0) {
      context.warn(
          "the label is -1, which stands for none, in %s"
              .formatted(Units.count(unlabelled, "row")));
    }
    return Labels.ofDeclared(values, table.classes(name), context.classes(), table::where);
  }

  static LabelColumn of(String name, Labels labels) {
    return new LabelColumn(name, Optional.of(labels), Optional.empty());
  }

  static LabelColumn ofTargets(String name, Column targets) {
    return new LabelColumn(name, Optional.empty(), Optional.of(targets));
  }

  private String describe() {
    String how =
        labels
            .map(found -> found.isMultiHot() ? ", as multi-hot rows" : "")
            .orElse(", as numbers that are no classes");
    return "the column " + name + how;
  }
}
