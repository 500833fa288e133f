package io.batchbus.parquet;

import dev.hardwood.HardwoodContext;
import dev.hardwood.reader.ParquetFileReader;
import dev.hardwood.reader.RowReader;
import dev.hardwood.row.PqStruct;
import dev.hardwood.schema.ColumnProjection;
import dev.hardwood.schema.SchemaNode;
import io.batchbus.pipeline.source.parquet.ParquetReader;
import io.batchbus.pipeline.source.table.RowGroup;
import io.batchbus.pipeline.source.table.TableFile;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Storage;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.logging.Level;
import java.util.logging.Logger;
import org.jspecify.annotations.Nullable;

/** Parquet through the Hardwood library. */
public final class HardwoodParquet implements ParquetReader {
  private static final String BYTES = "bytes";

  /** Its threads serve every file of a source. */
  private final HardwoodContext context = HardwoodContext.create();

  /** Silences Hardwood's start-up notice. A logger keeps its level only while it is held. */
  private final Logger log = Logger.getLogger("dev.hardwood");

  public HardwoodParquet() {
    log.setLevel(Level.WARNING);
  }

  @Override
  public TableFile open(Storage storage, Blob file) throws IOException {
    return new HardwoodTable(readerOf(storage, file));
  }

  private ParquetFileReader readerOf(Storage storage, Blob file) throws IOException {
    if (file.size() < 0) {
      throw new IOException("its server does not tell its size");
    }
    return ParquetFileReader.open(new StorageInput(storage, file), context);
  }

  @Override
  public List<Map<String, MemorySegment>> readBytes(
      Storage storage, RowGroup group, List<String> columns) throws IOException {
    List<Map<String, MemorySegment>> rows = new ArrayList<>();
    try (ParquetFileReader reader = readerOf(storage, group.file())) {
      List<String> structs =
          columns.stream()
              .filter(name -> reader.getFileSchema().getField(name) instanceof SchemaNode.GroupNode)
              .toList();
      String[] leaves =
          columns.stream()
              .map(name -> structs.contains(name) ? name + "." + BYTES : name)
              .toArray(String[]::new);
      try (RowReader row =
          reader
              .buildRowReader()
              .projection(ColumnProjection.columns(leaves))
              .skip(group.firstRow())
              .head(group.rows())
              .build()) {
        while (row.hasNext()) {
          row.next();
          Map<String, MemorySegment> parts = new HashMap<>();
          for (String name : columns) {
            byte[] bytes =
                row.isNull(name)
                    ? null
                    : structs.contains(name) ? bytesOf(row.getStruct(name)) : row.getBinary(name);
            if (bytes != null) {
              parts.put(name, MemorySegment.ofArray(bytes));
            }
          }
          rows.add(parts);
        }
      }
    }
    if (rows.size() != group.rows()) {
      throw new IOException("a row group has other rows than its footer says");
    }
    return rows;
  }

  private static byte @Nullable [] bytesOf(PqStruct struct) {
    return struct.isNull(BYTES) ? null : struct.getBinary(BYTES);
  }
}
