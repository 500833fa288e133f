package io.batchbus.pipeline.source.annotation;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.Annotations;
import io.batchbus.pipeline.source.catalog.Column;
import io.batchbus.pipeline.source.catalog.ContentChecksums;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.StoredBoxes;
import io.batchbus.pipeline.source.catalog.Table;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.StoredSample;
import io.batchbus.text.Printable;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** The boxes in a table's columns. They are checked as each sample is read. */
public final class TableBoxes implements Annotations.BoxReader {
  private final Table table;
  private final RowBoxes reader;

  /** The columns that tell of boxes, by their keys. */
  private final Map<String, Column> columns = new HashMap<>();

  private final int maxCount;
  private final boolean hasBareBoxes;

  /** A table's annotations, and its other columns. */
  public record Found(Annotations annotations, Table rest, boolean hasBareBoxes) {
    /** Refuses a table that has a row for each box, since each sample would lack the others. */
    public void requireOneRowFor(List<String> files) {
      if (hasBareBoxes && new HashSet<>(files).size() < files.size()) {
        throw new BatchbusException(
            "the table has a row for each box. Give each image one row, with a list of its boxes and a list of their labels");
      }
    }
  }

  /**
   * Finds them if the user has given their format. {@code unread} names the table's other columns.
   */
  public static Found in(Table table, List<String> unread, ListingContext context) {
    if (context.annotations().boxFormat().isEmpty()) {
      Stream.concat(table.names().stream(), unread.stream())
          .filter(
              name ->
                  context.annotations().fitRecipe()
                      && name.matches("(?i)objects|bbox|(b|bounding_)?boxes"))
          .forEach(
              name ->
                  context.warn(
                      "the column \"%s\" does not follow the pictures. If it holds boxes, name their format with --box-format"
                          .formatted(name)));
      return new Found(Annotations.NONE, table, false);
    }
    RowBoxes usual = RowBoxes.of(context, List.of());
    List<String> used = columnsOf(table, usual, context);
    List<String> declared =
        used.stream()
            .filter(name -> usual.labelKeys().contains(RowBoxes.keyOf(name)))
            .map(table::classes)
            .filter(names -> !names.isEmpty())
            .findFirst()
            .orElse(List.of());
    TableBoxes boxes = new TableBoxes(table, used, RowBoxes.of(context, declared));
    List<String> names = context.boxClasses().orElse(declared);
    long checksum = names.equals(boxes.reader.names()) ? 0 : boxes.reader.labels().hashCode();
    for (String name : used) {
      checksum = ContentChecksums.with(checksum, table.asWritten(name));
    }
    Table rest =
        new OtherColumns(
            table,
            table.names().stream()
                .filter(name -> !used.contains(name) && !name.contains("."))
                .toList());
    return new Found(Annotations.ofBoxes(boxes, names, checksum), rest, boxes.hasBareBoxes);
  }

  /** Returns the column of the boxes, and those beside it that belong to them. */
  private static List<String> columnsOf(Table table, RowBoxes reader, ListingContext context) {
    Optional<String> chosen =
        context.annotations().boxColumn().map(table::nameOf).filter(table.names()::contains);
    String boxes =
        chosen
            .or(
                () ->
                    Stream.concat(reader.boxKeys().stream(), RowBoxes.CONTAINERS.stream())
                        .flatMap(
                            key ->
                                table.names().stream()
                                    .filter(name -> RowBoxes.keyOf(name).equals(key)))
                        .findFirst())
            .orElseThrow(
                () ->
                    new BatchbusException(
                        Printable.of(
                            "the source has no column of boxes. It has: %s. Name one with --box-column"
                                .formatted(String.join(", ", table.names())))));
    String struct = boxes.substring(0, boxes.lastIndexOf('.') + 1);
    List<String> rivals =
        table.names().stream()
            .filter(name -> reader.boxKeys().contains(RowBoxes.keyOf(name)))
            .toList();
    if (chosen.isEmpty() && rivals.size() > 1) {
      throw new BatchbusException(
          Printable.of(
              "the columns %s could each hold the boxes. Name one with --box-column"
                  .formatted(String.join(" and ", rivals))));
    }
    Predicate<String> belongs =
        name ->
            name.substring(0, name.lastIndexOf('.') + 1).equals(struct)
                && (reader.labelKeys().contains(RowBoxes.keyOf(name))
                    || RowBoxes.CROWD_KEYS.contains(RowBoxes.keyOf(name)));
    return table.names().stream().filter(belongs.or(boxes::equals)).toList();
  }

  private TableBoxes(Table table, List<String> used, RowBoxes reader) {
    this.table = table;
    this.reader = reader;
    Stream.concat(used.stream(), Stream.of("width", "height").filter(table.names()::contains))
        .forEach(name -> columns.put(RowBoxes.keyOf(name), table.asWritten(name)));
    int most = 1;
    boolean isBare = false;
    for (int row = 0, rows = table.asWritten(used.getFirst()).rows(); row < rows; row++) {
      Map<String, @Nullable Object> values = valuesOf(row);
      isBare |= reader.hasBareBox(values);
      try {
        most = Math.max(most, reader.objectsOf(values, "").size());
      } catch (BadSampleException _) {
        // It is reported when it is read.
      }
    }
    maxCount = most;
    hasBareBoxes = isBare;
  }

  private Map<String, @Nullable Object> valuesOf(int row) {
    Map<String, @Nullable Object> values = new HashMap<>();
    columns.forEach(
        (key, column) -> {
          Object value = JsonValues.of(column, row);
          values.put(key, value instanceof String text ? JsonValues.parse(text) : value);
        });
    return values;
  }

  @Override
  public int maxCount() {
    return maxCount;
  }

  @Override
  public StoredBoxes read(int sample, StoredSample stored) throws BadSampleException {
    return reader.read(valuesOf(sample), table.where(sample).replaceFirst(",$", ""));
  }

  /** Some columns of a table. */
  private record OtherColumns(Table all, List<String> names) implements Table {
    @Override
    public Column column(String name) {
      return all.column(name);
    }

    @Override
    public String where(int row) {
      return all.where(row);
    }

    @Override
    public Optional<Column.Texts> cells(String name) {
      return all.cells(name);
    }
  }
}
