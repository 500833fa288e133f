package io.batchbus.pipeline.source.parquet;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.ListedSource;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.SourceFormat;
import io.batchbus.pipeline.source.catalog.SourceVersion;
import io.batchbus.pipeline.source.table.TableFormat;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.FileNames;
import java.util.List;
import java.util.Optional;
import java.util.ServiceLoader;

/** Recognises Parquet files by their first bytes or their suffix. */
public final class ParquetFormat implements SourceFormat {
  static final TableFormat PARQUET = new TableFormat("Parquet");

  @Override
  public boolean isShard(String name) {
    return FileNames.suffix(name).equals("parquet");
  }

  @Override
  public Optional<ListedSource> listFiles(
      List<Blob> files, String head, SourceVersion version, ListingContext context) {
    return head.startsWith("PAR1") || isShard(Blob.shown(files.getFirst().name()))
        ? Optional.of(new ListedSource(new ParquetCatalog(reader(), files, context), version))
        : Optional.empty();
  }

  private static ParquetReader reader() {
    return ServiceLoader.load(ParquetReader.class)
        .findFirst()
        .orElseThrow(
            () ->
                new BatchbusException(
                    "Parquet needs the module io.batchbus:batchbus-parquet. Add it to the class path"));
  }
}
