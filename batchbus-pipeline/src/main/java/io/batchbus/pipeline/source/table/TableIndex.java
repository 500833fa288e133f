package io.batchbus.pipeline.source.table;

import io.batchbus.pipeline.source.catalog.Column;
import io.batchbus.pipeline.source.catalog.ColumnTable;
import io.batchbus.pipeline.storage.Blob;
import java.util.BitSet;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * What is saved of one file: its layout, and each sample's values in all columns but those of
 * bytes. {@link TableIndexer} writes it.
 */
public record TableIndex(Blob file, ColumnTable saved) {
  /** The column of bytes that the recipe decodes, or the column of text that names its files. */
  static final String MEDIA = "media";

  static final String MEDIA_PATHS = "media paths";

  /** The other columns: those that are read, those of other types, and lists that are not read. */
  static final String COLUMNS = "columns";

  static final String UNREAD = "unread";
  static final String TEXT_LISTS = "text lists";
  static final String LARGE = "large";

  /** The rows and the bytes of each row group, and the rows that are no samples. */
  static final String ROWS = "rows";

  static final String BYTES = "bytes";
  static final String SKIPPED = "skipped";

  /** These come before a column's name. Its paths are saved only for rows that have no bytes. */
  static final String VALUES = "values of ";

  static final String CLASSES = "classes of ";
  static final String LONGEST = "longest of ";
  static final String PATHS = "paths of ";

  /** A saved index may have left lists of unequal lengths out. It is then made again. */
  static boolean isComplete(ColumnTable saved) {
    return !saved.columns().containsKey("ragged");
  }

  boolean has(String entry) {
    return saved.columns().containsKey(entry);
  }

  List<String> texts(String entry) {
    return has(entry) ? saved.texts(entry) : List.of();
  }

  long[] skipped() {
    return has(SKIPPED) ? saved.integers(SKIPPED) : new long[0];
  }

  public int samples() {
    return (int) LongStream.of(saved.integers(ROWS)).sum() - skipped().length;
  }

  /** Returns the rows that are samples. */
  public BitSet sampleRows() {
    BitSet rows = new BitSet();
    rows.set(0, samples() + skipped().length);
    LongStream.of(skipped()).forEach(row -> rows.clear((int) row));
    return rows;
  }

  /** Returns the columns of bytes, with that of the media first. */
  public List<String> parts() {
    Stream<String> others = texts(COLUMNS).stream().filter(name -> has(LONGEST + name));
    return Stream.concat(texts(MEDIA).stream(), others).toList();
  }

  /** Returns each sample's path in a column of files, or null where it has bytes or nothing. */
  Column paths(String column) {
    return has(PATHS + column)
        ? saved.get(PATHS + column)
        : new Column.Texts(Collections.<@Nullable String>nCopies(samples(), null));
  }

  /** Returns what must be equal in the files of one table. */
  List<Object> schema() {
    Set<String> names = new HashSet<>();
    Stream.of(COLUMNS, TEXT_LISTS, LARGE).forEach(entry -> names.addAll(texts(entry)));
    return List.of(texts(MEDIA), texts(MEDIA_PATHS), Set.copyOf(parts()), names);
  }
}
