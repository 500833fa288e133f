package io.batchbus.pipeline.source.table;

import java.io.Closeable;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** One file of a table, open for indexing. A damaged file may throw anything. */
public interface TableFile extends Closeable {
  /** What a column's values are: Long, Double, String or byte[], or null. Others are not read. */
  enum ValueType {
    WHOLE,
    NUMBER,
    TEXT,
    /** Also a struct with the field {@code bytes}, as Hugging Face stores images and audio. */
    BYTES,
    OTHER
  }

  /** A row group, with its size in the file and in memory. */
  record RowGroupSize(long rows, long storedBytes, long bytes) {}

  /** What a file's footer says. */
  record Footer(
      Map<String, ValueType> columns, List<RowGroupSize> groups, Map<String, String> notes) {}

  Footer layout();

  /** Gives the values of those columns, row by row. */
  void read(List<String> columns, Consumer<List<@Nullable Object>> each);
}
