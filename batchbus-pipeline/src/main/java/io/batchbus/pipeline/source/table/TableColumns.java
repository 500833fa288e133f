package io.batchbus.pipeline.source.table;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.Column;
import io.batchbus.pipeline.source.catalog.Table;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.text.Printable;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** The columns of all of a table's files, and of its partitions, with a row for each sample. */
final class TableColumns implements Table {
  final Partitions partitions;

  private final List<TableIndex> indexes;
  private final TableIndex first;
  private final TableRows rows;
  private final Map<String, Column> joined = new HashMap<>();

  /** Fails unless the files have the same columns and classes. */
  TableColumns(List<TableIndex> indexes, TableRows rows) {
    this.indexes = indexes;
    this.rows = rows;
    first = indexes.getFirst();
    partitions = new Partitions(indexes.stream().map(TableIndex::file).toList());
    indexes.forEach(index -> requireAlike(index, first, TableIndex::schema));
    for (String name : own()) {
      List<TableIndex> declaring = declaring(name);
      declaring.forEach(
          index ->
              requireAlike(
                  index, declaring.getFirst(), each -> each.texts(TableIndex.CLASSES + name)));
    }
  }

  private static void requireAlike(
      TableIndex one, TableIndex other, Function<TableIndex, Object> aspect) {
    if (!aspect.apply(one).equals(aspect.apply(other))) {
      throw new BatchbusException(
          "%s has other columns or classes than %s. Serve them apart"
              .formatted(one.file(), other.file()));
    }
  }

  /** A file that another tool has rewritten keeps its numbers, and loses their names. */
  private List<TableIndex> declaring(String name) {
    return indexes.stream()
        .filter(index -> !index.texts(TableIndex.CLASSES + name).isEmpty())
        .toList();
  }

  /** Returns the columns that any file has under that entry of its index. */
  List<String> listed(String entry) {
    return indexes.stream().flatMap(index -> index.texts(entry).stream()).distinct().toList();
  }

  /** Returns the columns that were read in every file, but for the media's bytes. */
  private List<String> own() {
    List<String> names = new ArrayList<>(first.texts(TableIndex.COLUMNS));
    names.removeAll(listed(TableIndex.TEXT_LISTS));
    names.removeAll(listed(TableIndex.LARGE));
    return names;
  }

  /** Returns the names of all that is served beside the media, in order. */
  List<String> served() {
    Stream<String> keys =
        partitions.keys().stream().filter(key -> !first.texts(TableIndex.MEDIA).contains(key));
    return Stream.concat(own().stream(), keys).distinct().toList();
  }

  /** Returns whether a column's bytes are served. One of files that has none gives their paths. */
  boolean isPart(String name) {
    return first.has(TableIndex.LONGEST + name) && (longest(name) > 0 || !hasPaths(name));
  }

  long longest(String part) {
    return indexes.stream()
        .mapToLong(index -> index.saved().integers(TableIndex.LONGEST + part)[0])
        .max()
        .orElseThrow();
  }

  boolean hasPaths(String name) {
    return indexes.stream()
        .filter(index -> index.has(TableIndex.PATHS + name))
        .map(index -> index.paths(name))
        .anyMatch(paths -> IntStream.range(0, paths.rows()).anyMatch(n -> paths.text(n) != null));
  }

  Column paths(String name) {
    return Column.concat(indexes.stream().map(index -> index.paths(name)).toList());
  }

  @Override
  public List<String> names() {
    return served().stream().filter(name -> !isPart(name)).toList();
  }

  @Override
  public Column column(String name) {
    return joined.computeIfAbsent(name, this::join);
  }

  private Column join(String name) {
    if (first.has(TableIndex.VALUES + name)) {
      return Column.concat(
          indexes.stream().map(index -> index.saved().get(TableIndex.VALUES + name)).toList());
    }
    return first.has(TableIndex.LONGEST + name) ? paths(name) : partitions.column(name, indexes);
  }

  @Override
  public List<String> classes(String name) {
    List<TableIndex> declaring = declaring(name);
    return declaring.isEmpty() ? List.of() : declaring.getFirst().texts(TableIndex.CLASSES + name);
  }

  @Override
  public void requireOneKind(String name) {
    Map<Boolean, Blob> byIsText = new HashMap<>();
    for (TableIndex index : indexes) {
      Column own = index.saved().columns().get(TableIndex.VALUES + name);
      Column values = own instanceof Column.Lists lists ? lists.leaves() : own;
      if (values != null && values.firstText().isPresent()) {
        byIsText.putIfAbsent(values instanceof Column.Texts, index.file());
      }
    }
    if (byIsText.size() > 1) {
      throw new BatchbusException(
          "the column \"%s\" holds text in %s, and numbers in %s. Export them alike, or serve them apart"
              .formatted(Printable.of(name), byIsText.get(true), byIsText.get(false)));
    }
  }

  @Override
  public String where(int row) {
    return rows.describe(row);
  }
}
