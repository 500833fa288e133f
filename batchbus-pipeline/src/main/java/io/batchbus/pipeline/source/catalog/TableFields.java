package io.batchbus.pipeline.source.catalog;

import java.util.LinkedHashMap;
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
    Optional<LabelColumn> label = LabelColumn.find(table, context);
    Optional<Column> targets = label.flatMap(LabelColumn::targets);
    long checksum = targets.map(column -> ContentChecksums.with(0, column)).orElse(0L);
    Map<String, SourceField> fields = new LinkedHashMap<>();
    for (String name : table.names()) {
      if (label.isPresent() && label.get().name().equals(name)) {
        targets.ifPresent(column -> fields.put(name, SourceField.of("label", column)));
        continue;
      }
      Column column = table.column(name);
      Column stored = column;
      if (column instanceof Column.Lists lists) {
        Optional<Column.Texts> json = table.cells(name);
        if (lists.shape().isEmpty() && json.isEmpty()) {
          context
              .report()
              .leaveOut("the column \"%s\", %s".formatted(name, whyNoTensor(lists)), "");
          continue;
        }
        stored = json.isPresent() ? json.get() : lists;
        column = lists.shape().isPresent() ? lists : stored;
      }
      checksum = ContentChecksums.with(checksum, stored);
      fields.put(name, SourceField.of(SourceField.freeName(name), column));
    }
    return new TableFields(label.flatMap(LabelColumn::labels), fields, checksum);
  }

  private static String whyNoTensor(Column.Lists lists) {
    return lists.leaves() instanceof Column.Texts
        ? "whose lists hold text"
        : "whose lists are empty or differ in length. Pad them to one length to get a tensor";
  }
}
