package io.batchbus.pipeline.source.catalog;

import java.util.LinkedHashMap;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;

/**
 * The labels and fields that a table's columns give, by the same rules for every kind of table.
 *
 * @param fields by the names of their columns, in the table's order. Labels that are no classes,
 *     such as the targets of a regression, are the field "label" among these
 * @param checksum covers the fields
 */
public record TableFields(Optional<Labels> labels, Map<String, SourceField> fields, long checksum) {
  /** Also tells the context's report where the labels come from, and which columns are left out. */
  public static TableFields of(Table table, ListingContext context) {
    // The labels of a table with boxes are those of the boxes.
    Optional<LabelColumn> label =
        context.annotations().boxFormat().isPresent()
            ? Optional.empty()
            : LabelColumn.find(table, context);
    Optional<Column> targets = label.flatMap(LabelColumn::targets);
    long checksum = targets.map(column -> ContentChecksums.with(0, column)).orElse(0L);
    Map<String, SourceField> fields = new LinkedHashMap<>();
    for (String name : table.names()) {
      if (label.isPresent() && label.get().name().equals(name)) {
        targets.ifPresent(column -> fields.put(name, SourceField.of("label", column)));
        continue;
      }
      Column column = table.column(name);
      Optional<Column> stored = Optional.of(column);
      if (column instanceof Column.Lists lists) {
        Optional<Column> json = table.cells(name).map(Column.class::cast);
        // Stored states have a checksum without the ragged lists of a binary table.
        stored = json.or(() -> lists.shape().map(_ -> lists));
        if (!isServed(name, lists) && json.isEmpty()) {
          context
              .report()
              .leaveOut("the column \"%s\", %s".formatted(name, whyNoTensor(lists)), "");
          continue;
        }
        column = isServed(name, lists) ? lists : json.get();
      }
      checksum = stored.isPresent() ? ContentChecksums.with(checksum, stored.get()) : checksum;
      fields.put(name, SourceField.of(SourceField.freeName(name), column));
    }
    return new TableFields(label.flatMap(LabelColumn::labels), fields, checksum);
  }

  /** Returns whether each sample has a label as a whole. */
  public boolean hasLabels() {
    return labels.isPresent()
        || fields.values().stream().anyMatch(each -> each.field().name().equals("label"));
  }

  /** Boxes that were padded as plain numbers would not follow their picture. */
  private static boolean isServed(String name, Column.Lists lists) {
    return lists.shape().isPresent()
        || lists
            .itemShape()
            .filter(
                shape -> shape.isEmpty() || !Box.COLUMNS.contains(name.toLowerCase(Locale.ROOT)))
            .isPresent();
  }

  private static String whyNoTensor(Column.Lists lists) {
    if (lists.itemShape().isPresent()) {
      return "which holds boxes";
    }
    return lists.leaves() instanceof Column.Texts
        ? "whose lists hold text"
        : "whose lists are all empty, or hold lists that differ in length";
  }
}
