package io.batchbus.pipeline.source.manifest;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.Column;
import io.batchbus.pipeline.source.catalog.ComputedList;
import io.batchbus.pipeline.source.catalog.Labels;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.Segment;
import io.batchbus.pipeline.source.catalog.SourceField;
import io.batchbus.pipeline.source.catalog.TableFields;
import io.batchbus.source.Field;
import io.batchbus.text.Units;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.function.IntFunction;
import java.util.function.Predicate;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * The samples that manifests with the same columns give, for any kind of catalog.
 *
 * @param files each sample's file, as the {@link Locator} named it
 * @param checksum covers the fields
 * @param segments the part of its file that each sample is, if it is not the whole
 */
public record ManifestRows(
    List<String> files,
    Optional<Labels> labels,
    List<SourceField> fields,
    long checksum,
    Optional<IntFunction<Segment>> segments) {

  /** Finds the files of one manifest. */
  public interface Locator {
    /**
     * Returns the name of each cell's file. It should be a view, to save memory.
     *
     * @param where names a row for a person
     */
    List<String> locate(List<@Nullable String> cells, IntFunction<String> where);

    /** Returns whether those cells name files, though they do not look like it. */
    default boolean findsAny(List<@Nullable String> cells) {
      return false;
    }
  }

  /** A manifest, and what finds its files. */
  public record Input(ManifestText text, Locator locator) {}

  /**
   * Reads them, and fills in the context's report.
   *
   * @param pathColumn if it is empty, the column is looked for
   */
  public static ManifestRows read(
      List<Input> inputs, Optional<String> pathColumn, ListingContext context) {
    Optional<String> chosen = pathColumn.map(ManifestCells::nameOf);
    Predicate<String> isMedia =
        file -> context.mediaTypes().stream().anyMatch(type -> type.isFile(file));
    List<ManifestCells> parsed =
        ListingContext.forEach(
            inputs,
            input ->
                input.text.parse(
                    chosen.map(List::of).orElse(PathColumn.NAMES),
                    cell -> ManifestTable.namesFile(cell, isMedia)));
    List<Integer> used =
        IntStream.range(0, inputs.size()).filter(n -> parsed.get(n).count() > 0).boxed().toList();
    if (used.isEmpty()) {
      throw new BatchbusException(parsed.getFirst().file + " has no rows. Add one for each sample");
    }
    List<Locator> locators = used.stream().map(n -> inputs.get(n).locator).toList();
    ManifestCells first = parsed.get(used.getFirst());
    String column =
        PathColumn.find(
            first,
            chosen,
            context.mediaType(),
            name -> locators.getFirst().findsAny(Objects.requireNonNull(first.columns.get(name))));
    ManifestTable table =
        new ManifestTable(used.stream().map(parsed::get).toList(), column, context);
    String layout = inputs.size() == 1 ? "a manifest" : Units.count(inputs.size(), "manifest");
    context.report().layout(layout + (first.hasHeader ? "" : " without a header"));
    context.report().media("the files in the column " + column);
    List<String> files = filesOf(table, locators);
    Optional<IntFunction<Segment>> segments = SegmentColumns.of(table, context.mediaType());
    segments.ifPresent(
        _ -> context.report().media(context.report().media() + ", each from its offset"));
    TableFields served = TableFields.of(table, context);
    return new ManifestRows(
        files, served.labels(), fieldsOf(table, served), served.checksum(), segments);
  }

  private static List<String> filesOf(ManifestTable table, List<Locator> locators) {
    List<@Nullable String> cells = table.texts(table.pathColumn);
    int[] starts = table.starts();
    List<List<String>> parts = new ArrayList<>();
    for (Locator locator : locators) {
      int start = starts[parts.size()];
      List<@Nullable String> own = cells.subList(start, starts[parts.size() + 1]);
      parts.add(own.isEmpty() ? List.of() : locator.locate(own, row -> table.where(start + row)));
    }
    return new ComputedList<>(
        table.rows(), row -> parts.get(table.partOf(row)).get(row - starts[table.partOf(row)]));
  }

  /** The label comes first, and the path as it was typed last. */
  private static List<SourceField> fieldsOf(ManifestTable table, TableFields served) {
    List<SourceField> fields = new ArrayList<>();
    for (SourceField each : served.fields().values()) {
      Field field = each.field();
      switch (field.name()) {
        case "label" -> fields.addFirst(each);
        case "path" ->
            fields.add(
                new SourceField(
                    new Field("path_column", field.type(), field.shape(), field.form()),
                    each.valueWriter()));
        default -> fields.add(each);
      }
    }
    fields.add(SourceField.of("path", new Column.Texts(table.texts(table.pathColumn))));
    return fields;
  }
}
