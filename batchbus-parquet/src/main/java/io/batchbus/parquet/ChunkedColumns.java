package io.batchbus.parquet;

import dev.hardwood.metadata.PhysicalType;
import dev.hardwood.reader.ParquetFileReader;
import dev.hardwood.schema.ColumnSchema;
import io.batchbus.pipeline.source.parquet.ParquetReader;
import io.batchbus.pipeline.source.parquet.Spill;
import io.batchbus.pipeline.source.table.RowGroup;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.pipeline.storage.Storage;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.lang.foreign.MemorySegment;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.Objects;
import java.util.Optional;
import java.util.TreeMap;
import java.util.function.LongPredicate;

/** The chunks of a file's columns of bytes, from one reading of its footer. */
final class ChunkedColumns implements ParquetReader.BinaryColumns {
  private final Storage storage;
  private final Blob file;
  private final ChunkDecoder decoder;

  /** Each row group's chunks by column, under its first row. */
  private final NavigableMap<Long, Map<String, ChunkIndex>> groups = new TreeMap<>();

  ChunkedColumns(
      ParquetFileReader reader,
      List<String> columns,
      Storage storage,
      Blob file,
      ChunkDecoder decoder,
      LongPredicate mayKeep)
      throws IOException {
    this.storage = storage;
    this.file = file;
    this.decoder = decoder;
    Map<String, ColumnSchema> leaves = new HashMap<>();
    for (ColumnSchema leaf : reader.getFileSchema().getColumns()) {
      List<String> path = leaf.fieldPath().elements();
      // A column has another type if no row of this file has bytes.
      if (columns.contains(path.getFirst())
          && (path.size() == 1 || path.equals(List.of(path.getFirst(), "bytes")))
          && leaf.type() == PhysicalType.BYTE_ARRAY) {
        leaves.put(path.getFirst(), leaf);
      }
    }
    long firstRow = 0;
    for (var group : reader.getFileMetaData().rowGroups()) {
      int rows = Math.toIntExact(group.numRows());
      if (rows > 0) {
        Map<String, ChunkIndex> chunks = new HashMap<>();
        for (Map.Entry<String, ColumnSchema> leaf : leaves.entrySet()) {
          Chunk chunk =
              Chunk.of(leaf.getValue(), group.columns().get(leaf.getValue().columnIndex()), rows);
          if (chunk.start() < 0 || chunk.end() < chunk.start() || chunk.end() > file.size()) {
            throw new EOFException("it points past its end");
          }
          chunks.put(leaf.getKey(), new ChunkIndex(chunk, mayKeep));
        }
        groups.put(firstRow, Map.copyOf(chunks));
      }
      firstRow += rows;
    }
  }

  @Override
  public ParquetReader.UnpackedRows unpack(RowGroup group, Spill spill) throws IOException {
    Map<String, List<Optional<ChunkIndex.Value>>> columns = new HashMap<>();
    for (var column : Objects.requireNonNull(groups.get(group.firstRow())).entrySet()) {
      Chunk chunk = column.getValue().chunk;
      try (InputStream stored = storage.open(file, chunk.start(), chunk.end())) {
        columns.put(
            column.getKey(),
            ChunkUnpacker.supports(chunk)
                ? ChunkUnpacker.unpack(chunk, stored, spill)
                : decoder.decode(chunk, stored, spill));
      }
    }
    return (row, buffer) -> {
      Map<String, ChunkIndex.Value> values = new HashMap<>();
      columns.forEach((name, all) -> all.get(row).ifPresent(value -> values.put(name, value)));
      return read(spill::read, values, buffer);
    };
  }

  @Override
  public boolean allowsSingleRows() {
    return groups.values().stream()
        .flatMap(chunks -> chunks.values().stream())
        .allMatch(ChunkIndex::isSupported);
  }

  @Override
  public boolean reachesRowsCheaply() {
    try (FileChannel channel = FileChannel.open(Path.of(file.name()))) {
      for (ChunkIndex chunk : groups.firstEntry().getValue().values()) {
        if (!chunk.startsInSmallBlocks(channel)) {
          return false;
        }
      }
      return true;
    } catch (IOException | RuntimeException e) {
      return true; // The damage is named when those rows are read.
    }
  }

  @Override
  public Map<String, MemorySegment> readRow(long row, ReadBuffer buffer) throws IOException {
    Map.Entry<Long, Map<String, ChunkIndex>> group = groups.floorEntry(row);
    try (FileChannel channel = FileChannel.open(Path.of(file.name()))) {
      Map<String, ChunkIndex.Value> values = new HashMap<>();
      for (var column : group.getValue().entrySet()) {
        column
            .getValue()
            .find(channel, (int) (row - group.getKey()))
            .ifPresent(value -> values.put(column.getKey(), value));
      }
      return read(ByteSource.of(channel), values, buffer);
    }
  }

  private static Map<String, MemorySegment> read(
      ByteSource source, Map<String, ChunkIndex.Value> values, ReadBuffer buffer)
      throws IOException {
    MemorySegment memory =
        buffer.take(values.values().stream().mapToLong(ChunkIndex.Value::size).sum());
    Map<String, MemorySegment> parts = new HashMap<>();
    for (var column : values.entrySet()) {
      ChunkIndex.Value value = column.getValue();
      MemorySegment part = memory.asSlice(0, value.size());
      value.content().read(source, value.offset(), part);
      parts.put(column.getKey(), part);
      memory = memory.asSlice(value.size());
    }
    return parts;
  }
}
