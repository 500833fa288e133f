package io.batchbus.pipeline.source.parquet;

import io.batchbus.pipeline.source.table.RowGroup;
import io.batchbus.pipeline.source.table.TableFile;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.pipeline.storage.Storage;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Map;
import java.util.function.LongPredicate;

/**
 * Reads Parquet files, in a module that is loaded only when one turns up. A damaged file may throw
 * anything.
 */
public interface ParquetReader {
  /** Opens a file for indexing. */
  TableFile open(Storage storage, Blob file) throws IOException;

  /**
   * Reads where a file has those columns of bytes. Of a struct, that is the field {@code bytes}.
   *
   * @param mayKeep grants that many bytes of memory for good, or refuses them
   */
  BinaryColumns locate(Storage storage, Blob file, List<String> columns, LongPredicate mayKeep)
      throws IOException;

  /** Some columns of one file. A row is its values by column, without the nulls. */
  interface BinaryColumns {
    /** Unpacks a row group into the spill, where its rows can be read until that is closed. */
    UnpackedRows unpack(RowGroup group, Spill spill) throws IOException;

    /** Returns whether the footer's codecs and encodings allow {@link #readRow}. */
    boolean allowsSingleRows();

    /** Returns whether its writer left single rows cheap to reach, to judge by its first pages. */
    boolean reachesRowsCheaply();

    /** The file must be on this machine. */
    Map<String, MemorySegment> readRow(long row, ReadBuffer buffer) throws IOException;
  }

  /** The rows of one row group, numbered from 0. */
  interface UnpackedRows {
    Map<String, MemorySegment> read(int row, ReadBuffer buffer) throws IOException;
  }
}
