package io.batchbus.pipeline.source.catalog;

import io.batchbus.BatchbusException;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.stream.IntStream;

/**
 * The column of a table that holds its labels. It has either classes or targets.
 *
 * @param targets numbers that are served as they are, as for a regression
 */
record LabelColumn(String name, Optional<Labels> labels, Optional<Column> targets) {
  /** Such a column is the label, whatever other columns there are. */
  private static final Set<String> CLEAR_NAMES = Set.of("label", "labels", "fine_label");

  static Optional<LabelColumn> find(Table table, ListingContext context) {
    Optional<String> chosen = context.labelColumn().map(table::nameOf);
    if (chosen.isPresent() && !table.names().contains(chosen.get())) {
      throw new BatchbusException(
          Printable.of(
              "the source has no column \"%s\". It has: %s. Name one with --label-column"
                  .formatted(chosen.get(), String.join(", ", table.names()))));
    }
    List<String> candidates = chosen.map(List::of).orElseGet(() -> candidates(table));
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

  private static List<String> candidates(Table table) {
    List<String> named = table.labelNames().stream().filter(table.names()::contains).toList();
    return named.isEmpty()
        ? table.names().stream().filter(name -> !table.classes(name).isEmpty()).toList()
        : named;
  }

  /** Another likely column is no rival if it has the same classes under other names. */
  private static void requireAlone(Table table, String name, List<String> candidates) {
    for (String other : candidates) {
      if (!other.equals(name) && !agree(valuesOf(table, name), valuesOf(table, other))) {
        throw new BatchbusException(
            Printable.of(
                "the columns \"%s\" and \"%s\" could each be the label, and they differ. Name one with --label-column"
                    .formatted(name, other)));
      }
    }
  }

  private static Column valuesOf(Table table, String name) {
    return table.cells(name).map(Column.class::cast).orElseGet(() -> table.column(name));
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
    Column values = valuesOf(table, name);
    if (context.labelColumn().isEmpty()
        && IntStream.range(0, values.rows())
            .allMatch(row -> Objects.requireNonNullElse(values.text(row), "").isBlank())) {
      context.warn(
          Printable.of("the column \"%s\" is empty, so it gives no labels".formatted(name)));
      return Optional.empty();
    }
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
    if (typed.hasFractions()) {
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
      labels = Labels.of(values, pinned, table::where);
    }
    return Optional.of(of(name, context.isMultiHot() ? labels.asMultiHot() : labels));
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
