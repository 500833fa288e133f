package io.batchbus.pipeline.source.parquet;

import io.batchbus.os.linux.FreeMemory;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.DamagedFileException;
import io.batchbus.pipeline.source.catalog.Lazy;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.parquet.ParquetReader.BinaryColumns;
import io.batchbus.pipeline.source.table.IndexedTable;
import io.batchbus.pipeline.source.table.RowGroup;
import io.batchbus.pipeline.source.table.TableCatalog;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.StoredSample;
import java.lang.foreign.MemorySegment;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.LongPredicate;
import java.util.function.Supplier;
import java.util.stream.IntStream;

/**
 * Reads the bytes of a table in Parquet files. A piece is a row group, and local files are read row
 * by row if their codec allows.
 */
final class ParquetCatalog extends TableCatalog implements Catalog.ByPiece {
  private final Map<Blob, Supplier<BinaryColumns>> columns = new LinkedHashMap<>();
  private final boolean readsRows;

  ParquetCatalog(ParquetReader parquet, IndexedTable table, ListingContext context) {
    super(table);
    AtomicLong spare = new AtomicLong(Math.min(context.windowBytes(), FreeMemory.bytes() / 4));
    LongPredicate mayKeep = bytes -> spare.addAndGet(-bytes) >= 0;
    for (RowGroup group : groups()) {
      columns.computeIfAbsent(
          group.file(),
          file ->
              Lazy.of(
                  () ->
                      ParquetFormat.PARQUET.read(
                          file, () -> parquet.locate(context.storage(), file, parts(), mayKeep))));
    }
    readsRows = !isRemote() && (parts().isEmpty() || allowsSingleRows());
  }

  private boolean allowsSingleRows() {
    List<BinaryColumns> all = ListingContext.forEach(List.copyOf(columns.values()), Supplier::get);
    return all.stream().allMatch(BinaryColumns::allowsSingleRows)
        && all.getFirst().reachesRowsCheaply();
  }

  private BinaryColumns columnsOf(Blob file) {
    return Objects.requireNonNull(columns.get(file)).get();
  }

  @Override
  public Optional<SampleReader> inPlace() {
    return readsRows ? Optional.of(this::readRow) : Optional.empty();
  }

  private StoredSample readRow(int sample, ReadBuffer buffer) throws BadSampleException {
    if (parts().isEmpty()) {
      return stored(sample, Map.of());
    }
    Blob file = fileOf(sample);
    Map<String, MemorySegment> row;
    try {
      row = ParquetFormat.PARQUET.read(file, () -> columnsOf(file).readRow(rowOf(sample), buffer));
    } catch (DamagedFileException e) {
      file.requireUnchanged(); // A file that has been rewritten only looks damaged.
      throw e;
    }
    file.requireUnchanged();
    return stored(sample, row);
  }

  @Override
  public int[] pieceStarts() {
    return groupStarts();
  }

  @Override
  public long pieceBytes(int piece) {
    return groups().get(piece).bytes();
  }

  @Override
  public List<StoredSample> readPiece(int piece) {
    RowGroup group = groups().get(piece);
    List<Map<String, MemorySegment>> rows =
        parts().isEmpty()
            ? Collections.nCopies(group.rows(), Map.of())
            : ParquetFormat.PARQUET.read(
                group.file(), () -> columnsOf(group.file()).readGroup(group));
    return IntStream.range(groupStarts()[piece], groupStarts()[piece + 1])
        .mapToObj(sample -> stored(sample, rows.get((int) (rowOf(sample) - group.firstRow()))))
        .toList();
  }
}
