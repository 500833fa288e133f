package io.batchbus.pipeline.source.parquet;

import io.batchbus.pipeline.source.table.RowGroup;
import io.batchbus.pipeline.source.table.TableFile;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Storage;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Map;

/**
 * Reads Parquet files, in a module that is loaded only when one turns up. A damaged file may throw
 * anything.
 */
public interface ParquetReader {
  /** Opens a file for indexing. */
  TableFile open(Storage storage, Blob file) throws IOException;

  /**
   * Returns each row's values in those columns of bytes, without the nulls. Of a struct, it reads
   * the field {@code bytes}.
   */
  List<Map<String, MemorySegment>> readBytes(Storage storage, RowGroup group, List<String> columns)
      throws IOException;
}
