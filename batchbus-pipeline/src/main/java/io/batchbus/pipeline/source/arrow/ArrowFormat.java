package io.batchbus.pipeline.source.arrow;

import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.toList;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.ListedSource;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.SourceFormat;
import io.batchbus.pipeline.source.catalog.SourceVersion;
import io.batchbus.pipeline.source.table.Features;
import io.batchbus.pipeline.source.table.IndexedTable;
import io.batchbus.pipeline.source.table.TableFormat;
import io.batchbus.pipeline.source.table.TableIndex;
import io.batchbus.pipeline.source.table.TableIndexes;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.FileNames;
import io.batchbus.text.Units;
import java.io.IOException;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.ServiceLoader;

/** Recognises Arrow files by their first bytes or their suffix. */
public final class ArrowFormat implements SourceFormat {
  static final TableFormat ARROW = new TableFormat("Arrow");

  private static final List<String> SUFFIXES = List.of("arrow", "arrows", "feather");
  private static final List<String> HEADS = List.of("ARROW1\0\0", "\u00ff".repeat(4));

  @Override
  public boolean isShard(String name) {
    return SUFFIXES.contains(FileNames.suffix(name)) && !isLeftover(name);
  }

  /** Hugging Face keeps the results of {@code map}, {@code filter} and the like beside the data. */
  private static boolean isLeftover(String name) {
    return FileNames.nameOf(name).matches("cache-.*\\.arrow");
  }

  @Override
  public Optional<ListedSource> listFiles(
      List<Blob> files, String head, SourceVersion version, ListingContext context) {
    if (HEADS.stream().noneMatch(head::startsWith)
        && !SUFFIXES.contains(FileNames.suffix(FileNames.nameOf(files.getFirst().name())))) {
      return Optional.empty();
    }
    List<Blob> data = files.stream().filter(file -> !isLeftover(file.name())).toList();
    if (!data.isEmpty() && data.size() < files.size()) {
      context.report().ignore(Units.count(files.size() - data.size(), "cache-*.arrow file"));
    }
    Map<String, List<Blob>> byFolder =
        (data.isEmpty() ? files : data)
            .stream()
                .collect(
                    groupingBy(
                        file -> FileNames.folderOf(file.name()), LinkedHashMap::new, toList()));
    Map<String, SavedDataset> saved = new LinkedHashMap<>();
    byFolder.forEach((folder, own) -> saved.put(folder, new SavedDataset(folder, own, context)));
    return Optional.of(
        new ListedSource(list(saved, context), version)
            .and(_ -> saved.values().stream().allMatch(SavedDataset::isCurrent)));
  }

  private static Catalog list(Map<String, SavedDataset> saved, ListingContext context) {
    ArrowReader arrow =
        ServiceLoader.load(ArrowReader.class)
            .findFirst()
            .orElseThrow(
                () ->
                    new BatchbusException(
                        "Arrow needs the module io.batchbus:batchbus-arrow. Add it to the class path"));
    TableIndexes.Opener<ArrowReader.File> opener =
        new TableIndexes.Opener<>() {
          @Override
          public ArrowReader.File open(Blob file) throws IOException {
            return arrow.open(context.storage(), file);
          }

          @Override
          public Features features(Blob file) {
            return Objects.requireNonNull(saved.get(FileNames.folderOf(file.name()))).features;
          }

          @Override
          public void locate(ArrowReader.File file, TableIndex index) throws IOException {
            for (String part : index.parts()) {
              PartLocations.save(file, part, index);
            }
          }
        };
    List<Blob> shards = saved.values().stream().flatMap(each -> each.shards.stream()).toList();
    List<TableIndex> indexes = new TableIndexes(ARROW, context).of(shards, opener);
    IndexedTable table = new IndexedTable(ARROW, indexes, context);
    return table.asFiles().orElseGet(() -> ArrowCatalog.of(arrow, table, indexes, context));
  }
}
