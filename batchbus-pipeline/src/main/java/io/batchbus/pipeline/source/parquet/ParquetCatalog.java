package io.batchbus.pipeline.source.parquet;

import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.table.RowGroup;
import io.batchbus.pipeline.source.table.TableCatalog;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.source.StoredSample;
import java.lang.foreign.MemorySegment;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;

/** Reads the bytes of a table in Parquet files. A piece is a row group. */
final class ParquetCatalog extends TableCatalog implements Catalog.ByPiece {
  private final ParquetReader parquet;
  private final Storage storage;

  ParquetCatalog(ParquetReader parquet, List<Blob> files, ListingContext context) {
    super(ParquetFormat.PARQUET, file -> parquet.open(context.storage(), file), files, context);
    this.parquet = parquet;
    storage = context.storage();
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
                group.file(), () -> parquet.readBytes(storage, group, parts()));
    return IntStream.range(groupStarts()[piece], groupStarts()[piece + 1])
        .mapToObj(sample -> stored(sample, rows.get((int) (rowOf(sample) - group.firstRow()))))
        .toList();
  }
}
