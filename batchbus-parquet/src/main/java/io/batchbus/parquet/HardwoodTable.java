package io.batchbus.parquet;

import dev.hardwood.metadata.ColumnChunk;
import dev.hardwood.metadata.ColumnMetaData;
import dev.hardwood.metadata.LogicalType;
import dev.hardwood.metadata.RowGroup;
import dev.hardwood.reader.ParquetFileReader;
import dev.hardwood.reader.RowReader;
import dev.hardwood.row.PqStruct;
import dev.hardwood.schema.ColumnProjection;
import dev.hardwood.schema.ColumnSchema;
import io.batchbus.pipeline.source.table.TableFile;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** The columns of a Parquet file, for its index. */
final class HardwoodTable implements TableFile {
  private static final String BYTES = "bytes";

  private final ParquetFileReader reader;
  private final Map<String, ValueType> kinds = new LinkedHashMap<>();
  private final Set<String> structs = new HashSet<>();

  HardwoodTable(ParquetFileReader reader) {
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
        reader.getFileMetaData().rowGroups().stream().map(HardwoodTable::groupOf).toList(),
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
  public void read(List<String> columns, Consumer<List<@Nullable Object>> each) {
    String[] leaves =
        columns.stream()
            .map(name -> structs.contains(name) ? name + "." + BYTES : name)
            .toArray(String[]::new);
    try (RowReader row =
        reader.buildRowReader().projection(ColumnProjection.columns(leaves)).build()) {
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
      case INT32 -> isUnsigned ? Integer.toUnsignedLong(row.getInt(name)) : (long) row.getInt(name);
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
