package io.batchbus.pipeline.source.parquet;

import io.batchbus.os.linux.FreeMemory;
import io.batchbus.pipeline.fetch.SpillingCatalog;
import io.batchbus.pipeline.source.catalog.DamagedFileException;
import io.batchbus.pipeline.source.catalog.Lazy;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.parquet.ParquetReader.BinaryColumns;
import io.batchbus.pipeline.source.parquet.ParquetReader.UnpackedRows;
import io.batchbus.pipeline.source.table.IndexedTable;
import io.batchbus.pipeline.source.table.RowGroup;
import io.batchbus.pipeline.source.table.TableCatalog;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.StoredSample;
import java.lang.foreign.MemorySegment;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.LongPredicate;
import java.util.function.Supplier;

/**
 * Reads the bytes of a table in Parquet files. A piece is a row group, and local files are read row
 * by row if their codec allows. Other row groups are unpacked into a {@link SpillSpace}.
 */
final class ParquetCatalog extends TableCatalog implements SpillingCatalog {
  private final Map<Blob, Supplier<BinaryColumns>> columns = new LinkedHashMap<>();
  private final boolean readsRows;
  private final Supplier<SpillSpace> space;

  ParquetCatalog(ParquetReader parquet, IndexedTable table, ListingContext context) {
    super(table);
    long memoryBytes = Math.min(context.windowBytes(), FreeMemory.bytes() / 4);
    space =
        Lazy.of(
            () -> {
              // The other half is for the samples on their way to a decoder.
              SpillSpace made =
                  new SpillSpace(memoryBytes / 2, context.disk().path(), context::warn);
              context.storage().onClose(made::close);
              return made;
            });
    AtomicLong spare = new AtomicLong(memoryBytes);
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
  public long maxHeapBytes() {
    return SpillSpace.BLOCK_BYTES;
  }

  @Override
  public SpilledPiece readPiece(int piece) {
    RowGroup group = groups().get(piece);
    Spill spill = new Spill(space.get());
    try {
      UnpackedRows rows =
          parts().isEmpty()
              ? (_, _) -> Map.of()
              : ParquetFormat.PARQUET.read(
                  group.file(), () -> columnsOf(group.file()).unpack(group, spill));
      spill.finish();
      return new SpilledGroup(piece, rows, spill);
    } catch (RuntimeException e) {
      spill.close();
      throw e;
    }
  }

  private final class SpilledGroup extends SpilledPiece {
    private final int piece;
    private final UnpackedRows rows;
    private final Spill spill;

    SpilledGroup(int piece, UnpackedRows rows, Spill spill) {
      this.piece = piece;
      this.rows = rows;
      this.spill = spill;
    }

    @Override
    public int size() {
      return groupStarts()[piece + 1] - groupStarts()[piece];
    }

    @Override
    public StoredSample read(int index, ReadBuffer buffer) {
      RowGroup group = groups().get(piece);
      int sample = groupStarts()[piece] + Objects.checkIndex(index, size());
      int row = (int) (rowOf(sample) - group.firstRow());
      return stored(sample, ParquetFormat.PARQUET.read(group.file(), () -> rows.read(row, buffer)));
    }

    @Override
    public void close() {
      spill.close();
    }
  }
}
