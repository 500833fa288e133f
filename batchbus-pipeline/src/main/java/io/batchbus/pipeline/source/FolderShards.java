package io.batchbus.pipeline.source;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.Examples;
import io.batchbus.pipeline.source.catalog.ListedSource;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.SourceVersion;
import io.batchbus.pipeline.source.folder.ListedFolder;
import io.batchbus.pipeline.source.layout.FolderTree;
import io.batchbus.pipeline.source.layout.Splits;
import io.batchbus.pipeline.source.tar.TarFormat;
import io.batchbus.pipeline.source.zip.ZipStore;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.util.HashSet;
import java.util.Iterator;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.Predicate;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

/** Finds the shards in a folder, and decides whether they are the source or lie beside it. */
final class FolderShards {
  /** A dataset's snapshot may have a few pictures for its description. */
  private static final int FEW_SAMPLES = 20;

  private static final Predicate<String> TABLE_LOG =
      Pattern.compile("(^|/)(_delta_log/|metadata/[^/]*\\.metadata\\.json$)").asPredicate();

  private final ListingContext context;

  FolderShards(ListingContext context) {
    this.context = context;
  }

  /** The rows of what {@code save_to_disk} wrote may name any number of files beside it. */
  boolean mayBeIn(FolderTree tree) {
    List<String> top = tree.entries("").others();
    return !context.grows()
        && (count(tree, "", FEW_SAMPLES) < FEW_SAMPLES
            || top.containsAll(List.of("state.json", "dataset_info.json")));
  }

  /** Counts samples, and stops once it has that many. */
  static int count(FolderTree tree, String folder, int enough) {
    FolderTree.Entries entries = tree.entries(folder);
    int count = entries.samples().size();
    for (Iterator<String> inner = entries.folders().iterator();
        count < enough && inner.hasNext(); ) {
      count += count(tree, folder + inner.next() + "/", enough - count);
    }
    return count;
  }

  boolean arePreferredIn(ListedFolder folder) {
    int samples = folder.samples().size();
    boolean hasBoth = samples > 0 && !of(folder).isEmpty();
    if (hasBoth && samples < FEW_SAMPLES) {
      context
          .report()
          .leaveOut(
              Units.count(samples, context.mediaType().noun()) + " beside the shards",
              "To serve those, move the shards away");
    }
    return samples == 0 || hasBoth;
  }

  /** Zip archives count only where there is nothing else, since they are often a folder's copy. */
  static List<Blob> of(ListedFolder folder) {
    Set<String> tables = tablesBesideShards(folder);
    boolean hasSamples = !folder.samples().isEmpty();
    List<Blob> shards =
        folder.named(
            path ->
                FileKinds.isShard(path)
                    && !tables.contains(path)
                    && !(hasSamples && ListedFolder.isMetadata(path)));
    return shards.isEmpty() && !hasSamples ? folder.named(ZipStore::isZip) : shards;
  }

  /**
   * img2dataset writes {@code 00000.parquet}, a log, beside {@code 00000.tar} or {@code 00000/}.
   */
  private static Set<String> tablesBesideShards(ListedFolder folder) {
    List<String> tables = folder.paths().filter(path -> path.endsWith(".parquet")).toList();
    Set<String> stems = new HashSet<>();
    if (!tables.isEmpty()) {
      folder.paths().filter(new TarFormat()::isShard).forEach(path -> stems.add(stemOf(path, '.')));
      folder.samples().forEach(sample -> stems.add(stemOf(folder.pathOf(sample), '/')));
    }
    return tables.stream()
        .filter(path -> stems.contains(stemOf(path, '.')))
        .collect(Collectors.toSet());
  }

  private static String stemOf(String path, char end) {
    return path.substring(0, Math.max(0, path.lastIndexOf(end)));
  }

  ListedSource list(ListedFolder folder, String shown, SourceVersion version) {
    List<Blob> shards = of(folder);
    if (folder.paths().anyMatch(TABLE_LOG)) {
      throw new BatchbusException(
          "%s is a Delta Lake or Iceberg table, whose files also hold deleted and outdated rows. Export it as plain Parquet"
              .formatted(Printable.of(shown)));
    }
    Set<String> splits = Splits.wordsIn(shards.stream().map(folder::pathOf));
    if (splits.size() > 1) {
      throw new BatchbusException(
          Printable.of(
              "%s holds the splits %s. Name one, as in '%s'"
                  .formatted(
                      shown,
                      String.join(" and ", splits),
                      shown + Splits.example(shards.stream().map(folder::pathOf).toList()))));
    }
    if (ZipStore.isZip(shards.getFirst().name()) && !folder.metadata().isEmpty()) {
      throw new BatchbusException(
          "%s names files that are in %s. Unpack that, or move the metadata into it"
              .formatted(folder.metadata().getFirst(), shards.getFirst()));
    }
    Set<String> tables = tablesBesideShards(folder);
    if (!tables.isEmpty()) {
      context
          .report()
          .ignore(Examples.of(new TreeSet<>(tables), "Parquet file") + " beside the tar shards");
    }
    return new SourceResolver(context).list(shards, version).and(version);
  }
}
