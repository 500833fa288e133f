package io.batchbus.pipeline.source.parquet;

import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Storage;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** Reads Parquet files, in a module that is loaded only when one turns up. */
public interface ParquetReader {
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

  /** An open file. */
  interface File extends AutoCloseable {
    Footer layout();

    /** Gives the values of those columns, row by row, from that row on. */
    void read(List<String> columns, long from, long rows, Consumer<List<@Nullable Object>> each);

    @Override
    void close() throws IOException;
  }

  /** A damaged file may throw anything, here or later. */
  File open(Storage storage, Blob file) throws IOException;
}
