package io.batchbus.parquet;

import dev.hardwood.HardwoodContext;
import dev.hardwood.InputFile;
import dev.hardwood.metadata.ColumnChunk;
import dev.hardwood.metadata.ColumnMetaData;
import dev.hardwood.metadata.LogicalType;
import dev.hardwood.metadata.RowGroup;
import dev.hardwood.reader.ParquetFileReader;
import dev.hardwood.reader.RowReader;
import dev.hardwood.row.PqStruct;
import dev.hardwood.schema.ColumnProjection;
import dev.hardwood.schema.ColumnSchema;
import io.batchbus.pipeline.source.parquet.ParquetReader;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Storage;
import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;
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
  public File open(Storage storage, Blob file) throws IOException {
    if (file.size() < 0) {
      throw new IOException("its server does not tell its size");
    }
    return new OpenFile(ParquetFileReader.open(new StorageInput(storage, file), context));
  }

  private record StorageInput(Storage storage, Blob file) implements InputFile {
    @Override
    public void open() {}

    @Override
    public ByteBuffer readRange(long offset, int length) throws IOException {
      if (offset < 0 || length > file.size() - offset) {
        throw new EOFException("it points past its end");
      }
      return ByteBuffer.wrap(storage.read(file, offset, length));
    }

    @Override
    public long length() {
      return file.size();
    }

    @Override
    public String name() {
      return file.toString();
    }

    @Override
    public void close() {}
  }

  private static final class OpenFile implements File {
    private final ParquetFileReader reader;
    private final Map<String, ValueType> kinds = new LinkedHashMap<>();
    private final Set<String> structs = new HashSet<>();

    OpenFile(ParquetFileReader reader) {
      this.reader = reader;
      for (ColumnSchema column : reader.getFileSchema().getColumns()) {
        List<String> path = column.fieldPath().elements();
        ValueType kind = column.maxRepetitionLevel() > 0 ? ValueType.OTHER : kindOf(column);
        if (path.size() == 1) {
          kinds.put(path.getFirst(), kind);
        } else if (path.size() == 2 && path.getLast().equals(BYTES) && kind == ValueType.BYTES) {
          kinds.put(path.getFirst(), kind);
          structs.add(path.getFirst());
        } else {
          kinds.putIfAbsent(path.getFirst(), ValueType.OTHER);
        }
      }
    }

    private static ValueType kindOf(ColumnSchema column) {
      LogicalType meaning = column.logicalType();
      if (meaning instanceof LogicalType.StringType) {
        return ValueType.TEXT;
      }
      if (meaning != null && !(meaning instanceof LogicalType.IntType)) {
        return ValueType.OTHER;
      }
      return switch (column.type()) {
        case BOOLEAN, INT32, INT64 -> ValueType.WHOLE;
        case FLOAT, DOUBLE -> ValueType.NUMBER;
        case BYTE_ARRAY -> ValueType.BYTES;
        default -> ValueType.OTHER;
      };
    }

    @Override
    public Footer layout() {
      return new Footer(
          kinds,
          reader.getFileMetaData().rowGroups().stream().map(OpenFile::groupOf).toList(),
          reader.getFileMetaData().keyValueMetadata());
    }

    private static RowGroupSize groupOf(RowGroup group) {
      List<ColumnMetaData> chunks = group.columns().stream().map(ColumnChunk::metaData).toList();
      return new RowGroupSize(
          group.numRows(),
          chunks.stream().mapToLong(ColumnMetaData::totalCompressedSize).sum(),
          chunks.stream().mapToLong(ColumnMetaData::totalUncompressedSize).sum());
    }

    @Override
    public void read(
        List<String> columns, long from, long rows, Consumer<List<@Nullable Object>> each) {
      String[] leaves =
          columns.stream()
              .map(name -> structs.contains(name) ? name + "." + BYTES : name)
              .toArray(String[]::new);
      try (RowReader row =
          reader
              .buildRowReader()
              .projection(ColumnProjection.columns(leaves))
              .skip(from)
              .head(rows)
              .build()) {
        while (row.hasNext()) {
          row.next();
          List<@Nullable Object> values = new ArrayList<>();
          columns.forEach(name -> values.add(row.isNull(name) ? null : value(row, name)));
          each.accept(values);
        }
      }
    }

    private @Nullable Object value(RowReader row, String name) {
      if (structs.contains(name)) {
        PqStruct struct = row.getStruct(name);
        return struct.isNull(BYTES) ? null : struct.getBinary(BYTES);
      }
      ColumnSchema column = reader.getFileSchema().getColumn(name);
      boolean isUnsigned =
          column.logicalType() instanceof LogicalType.IntType type && !type.isSigned();
      return switch (column.type()) {
        case BOOLEAN -> row.getBoolean(name) ? 1L : 0L;
        case INT32 ->
            isUnsigned ? Integer.toUnsignedLong(row.getInt(name)) : (long) row.getInt(name);
        case INT64 -> row.getLong(name);
        case FLOAT -> (double) row.getFloat(name);
        case DOUBLE -> row.getDouble(name);
        default -> kinds.get(name) == ValueType.TEXT ? row.getString(name) : row.getBinary(name);
      };
    }

    @Override
    public void close() throws IOException {
      reader.close();
    }
  }
}
