package io.batchbus.pipeline.source.catalog;

import io.batchbus.BatchbusException;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.function.DoublePredicate;
import java.util.function.IntFunction;
import java.util.stream.IntStream;

/**
 * Tells what the lists in a column of labels mean. They may name a sample's classes, as [2, 5]
 * does; be a multi-hot row already; be targets, as [0.2, 0.8] is; or belong to a sample's tokens or
 * boxes, and so be no label of the whole sample.
 */
record LabelLists(Table table, String name, Column.Lists lists, ListingContext context) {
  private static final int MAX_CLASSES = 100_000;

  /** Numbers above this are a vocabulary's, if under a tenth of them occur. */
  private static final int LARGE_NUMBER = 1000;

  Optional<LabelColumn> read() {
    boolean isTensor = lists.shape().isPresent();
    boolean isAsked = context.labelColumn().isPresent() || context.classes().isPresent();
    boolean areNames = lists.items() instanceof Column.Texts;
    if (!areNames && !allItems(item -> item % 1 == 0)) {
      return isTensor
          ? asTargets()
          : asNoLabels("hold fractions, gaps or lists, and differ in length");
    }
    Optional<String> partner = isAsked ? Optional.empty() : partner();
    if (partner.isPresent()) {
      return asNoLabels("have an item for each of \"%s\"".formatted(partner.get()));
    }
    boolean isDeclared = !table.classes(name).isEmpty();
    if (isTensor && !isDeclared && lists.length(0) > 1 && allItems(n -> n == 0 || n == 1)) {
      return Optional.of(LabelColumn.of(name, fromMultiHot()));
    }
    if (!areNames && !allItems(item -> item >= 0)) {
      return isTensor && (isAsked || !name.equals("labels"))
          ? asTargets()
          : asNoLabels("hold negative numbers");
    }
    if (isTensor && context.classes().isEmpty() && lists.length(0) > 1) {
      // Such as a point's coordinates, or the digits in a picture, whose order counts.
      boolean areClasses =
          (isDeclared || JoinedLabels.isPlural(name))
              && lists.items() instanceof Column.Longs
              && doubt().isEmpty();
      if (!areClasses && (isAsked || !name.equals("labels"))) {
        return asTargets();
      }
    }
    Optional<String> doubt = isAsked ? Optional.empty() : doubt();
    return doubt.isPresent()
        ? asNoLabels(doubt.get())
        : Optional.of(LabelColumn.of(name, fromClasses()));
  }

  private boolean allItems(DoublePredicate test) {
    return IntStream.range(0, lists.items().rows())
        .mapToDouble(lists.items()::number)
        .allMatch(test);
  }

  /** Finds the tokens or boxes that the items belong to. */
  private Optional<String> partner() {
    boolean varies =
        IntStream.range(0, lists.rows()).anyMatch(n -> lists.length(n) != lists.length(0));
    return table.names().stream()
        .filter(other -> !other.equals(name) && !other.matches("(?i).*(label|class).*"))
        .filter(other -> varies || other.matches("(?i).*(input_ids|tokens|box(es)?)"))
        .filter(
            other ->
                table.column(other) instanceof Column.Lists others
                    && Arrays.equals(others.starts(), lists.starts()))
        .findFirst();
  }

  /** Returns what speaks against lists that each name a sample's classes. */
  private Optional<String> doubt() {
    Column items = lists.items();
    if (IntStream.range(0, lists.rows())
        .anyMatch(
            n -> lists.places(n).mapToObj(items::text).distinct().count() < lists.length(n))) {
      return Optional.of("repeat items, as those of tokens or boxes do");
    }
    if (context.mediaType().name().equals("audio") && table.classes(name).isEmpty() && hasOrder()) {
      return Optional.of("hold numbers in an order of their own, as transcripts do");
    }
    double[] numbers =
        IntStream.range(0, items.rows()).mapToDouble(items::number).distinct().toArray();
    double largest = Arrays.stream(numbers).max().orElse(0);
    return table.classes(name).isEmpty() && largest > Math.max(LARGE_NUMBER, 10.0 * numbers.length)
        ? Optional.of("hold a few large numbers, as those of tokens do")
        : Optional.empty();
  }

  private boolean hasOrder() {
    Column items = lists.items();
    return IntStream.range(0, lists.rows())
        .anyMatch(
            row ->
                lists.places(row).skip(1).anyMatch(at -> items.number(at) < items.number(at - 1)));
  }

  private Optional<LabelColumn> asTargets() {
    return Optional.of(LabelColumn.ofTargets(name, lists));
  }

  private Optional<LabelColumn> asNoLabels(String why) {
    String cause = "the lists in the column \"%s\" %s".formatted(name, why);
    if (context.labelColumn().isPresent()) {
      throw new BatchbusException(
          Printable.of(cause + ", so they cannot be labels. Name another with --label-column"));
    }
    context.warn(
        Printable.of(
            "%s, so they are not taken as labels. If they are, pass --label-column %s"
                .formatted(cause, name)));
    return Optional.empty();
  }

  private Labels fromMultiHot() {
    int width = lists.length(0);
    List<String> classes = context.classes().orElseGet(() -> numbered(width));
    if (classes.size() != width) {
      throw Labels.error(
          table.where(0),
          "has a multi-hot label for %d classes, and --classes has %d. List one for each place"
              .formatted(width, classes.size()));
    }
    Column items = lists.items();
    return Labels.multiHot(
        row -> IntStream.range(0, width).filter(n -> items.number(row * width + n) == 1).toArray(),
        classes);
  }

  private Labels fromClasses() {
    if (!lists.missing().isEmpty()) {
      throw Labels.error(
          table.where(lists.missing().nextSetBit(0)),
          "has no label. Give it an empty list if it has no class, or leave it out");
    }
    int[] starts = lists.starts();
    IntFunction<String> where =
        place ->
            table.where((int) Arrays.stream(starts).filter(start -> start <= place).count() - 1);
    Column items = lists.items();
    Optional<List<String>> pinned = context.classes();
    List<String> declared = table.classes(name);
    Labels labels;
    if (items instanceof Column.Texts) {
      labels = Labels.of(items, pinned, where);
    } else if (!declared.isEmpty()) {
      labels = Labels.ofDeclared(items, declared, pinned, where);
    } else {
      // Numbers are places in a list of names, unless the names are numbers too.
      boolean areNames =
          pinned.stream().flatMap(List::stream).anyMatch(Labels.WHOLE.asMatchPredicate());
      labels =
          areNames
              ? Labels.of(items, pinned, where)
              : new Labels(place -> (long) items.number(place), pinned.orElse(List.of()));
    }
    int limit =
        labels.classes().isEmpty() ? MAX_CLASSES : Math.min(MAX_CLASSES, labels.classes().size());
    int[] numbers = new int[items.rows()];
    for (int place = 0; place < numbers.length; place++) {
      long number = labels.values().applyAsLong(place);
      if (number < 0 || number >= limit) {
        throw Labels.error(
            where.apply(place),
            "has the label %d, and its multi-hot row has room for %s classes. Number them from 0"
                .formatted(number, Units.count(limit)));
      }
      numbers[place] = (int) number;
    }
    return Labels.multiHot(
        row -> Arrays.stream(numbers, starts[row], starts[row + 1]).sorted().distinct().toArray(),
        labels.classes().isEmpty()
            ? numbered(Arrays.stream(numbers).max().orElse(0) + 1)
            : labels.classes());
  }

  private static List<String> numbered(int count) {
    return IntStream.range(0, count).mapToObj(Integer::toString).toList();
  }
}
