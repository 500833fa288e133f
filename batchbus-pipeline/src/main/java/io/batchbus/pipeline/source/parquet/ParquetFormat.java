package io.batchbus.pipeline.source.parquet;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.ListedSource;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.SourceFormat;
import io.batchbus.pipeline.source.catalog.SourceVersion;
import io.batchbus.pipeline.source.table.IndexedTable;
import io.batchbus.pipeline.source.table.TableFormat;
import io.batchbus.pipeline.source.table.TableIndex;
import io.batchbus.pipeline.source.table.TableIndexes;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.FileNames;
import io.batchbus.text.Units;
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
        ? Optional.of(new ListedSource(list(finished(files, context), context), version))
        : Optional.empty();
  }

  /** Spark and Hadoop keep copies of unfinished work in folders called _temporary. */
  private static List<Blob> finished(List<Blob> files, ListingContext context) {
    List<Blob> rest = files.stream().filter(file -> !file.name().contains("/_temporary/")).toList();
    if (rest.isEmpty() || rest.size() == files.size()) {
      return files;
    }
    context.report().ignore(Units.count(files.size() - rest.size(), "file") + " under _temporary");
    return rest;
  }

  private static Catalog list(List<Blob> files, ListingContext context) {
    ParquetReader parquet = reader();
    List<TableIndex> indexes =
        new TableIndexes(PARQUET, context).of(files, file -> parquet.open(context.storage(), file));
    IndexedTable table = new IndexedTable(PARQUET, indexes, context);
    return table.asFiles().orElseGet(() -> new ParquetCatalog(parquet, table, context));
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
