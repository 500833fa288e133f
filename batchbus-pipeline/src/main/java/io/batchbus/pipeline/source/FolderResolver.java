package io.batchbus.pipeline.source;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.Examples;
import io.batchbus.pipeline.source.catalog.Layout;
import io.batchbus.pipeline.source.catalog.ListedSource;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.MediaType;
import io.batchbus.pipeline.source.catalog.NoSamplesException;
import io.batchbus.pipeline.source.catalog.SourceReport;
import io.batchbus.pipeline.source.catalog.SourceVersion;
import io.batchbus.pipeline.source.folder.FolderCatalog;
import io.batchbus.pipeline.source.folder.ListedFolder;
import io.batchbus.pipeline.source.folder.LocalTree;
import io.batchbus.pipeline.source.layout.ClassNumbers;
import io.batchbus.pipeline.source.layout.FolderTree;
import io.batchbus.pipeline.source.layout.LayoutDetector;
import io.batchbus.pipeline.source.layout.Splits;
import io.batchbus.pipeline.source.tar.TarFormat;
import io.batchbus.pipeline.source.zip.ZipStore;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.FileNames;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.EnumSet;
import java.util.HashSet;
import java.util.Iterator;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.Predicate;
import java.util.function.Supplier;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * Lists a folder, a bucket's prefix or a folder in a zip archive: its samples, or else its shards.
 */
final class FolderResolver {
  /** A dataset's snapshot may have a few pictures for its description. */
  private static final int FEW_SAMPLES = 20;

  private static final Predicate<String> TABLE_LOG =
      Pattern.compile("(^|/)(_delta_log/|metadata/[^/]*\\.metadata\\.json$)").asPredicate();

  private final ListingContext context;
  private final Storage storage;
  private final SourceReport report;

  FolderResolver(ListingContext context) {
    this.context = context;
    storage = context.storage();
    report = context.report();
  }

  /** A large folder of classes is read from its saved listing, and is never walked here. */
  ListedSource local(String source) {
    String prefix = source + "/";
    Supplier<ListedFolder> walk = () -> walk(prefix, prefix);
    LocalTree tree = new LocalTree(Path.of(source), context);
    SourceVersion size = tree.versionOf(this::mayHoldShards);
    SourceVersion shards = _ -> true;
    if (mayHoldShards(tree)) {
      ListedFolder folder = walk.get();
      shards = SourceResolver.versionOf(shardsOf(folder), () -> shardsOf(walk.get()));
      if (prefersShards(folder)) {
        return shardsIn(folder, prefix, shards).and(size);
      }
    }
    SourceVersion layout = tree.versionOf(later -> new LayoutDetector(later, context).detect());
    LayoutDetector.Detected found = detect(tree);
    ListedSource listed =
        switch (found.layout()) {
          case METADATA -> withMetadata(walk, prefix);
          case SIDECARS -> {
            ListedFolder folder = walk.get();
            SourceVersion version =
                SourceResolver.versionOf(
                    folder.samplesAndSidecars(), () -> walk.get().samplesAndSidecars());
            yield new ListedSource(folder.withSidecars(), version);
          }
          case CLASSES, UNLABELLED -> FolderCatalog.of(Path.of(source), found.folder(), context);
        };
    if (listed.catalog().size() == 0) {
      throw nothingIn(prefix, walk.get());
    }
    return described(listed, found, prefix).and(layout).and(shards).and(size);
  }

  /** The shown name stands for the prefix in messages. */
  ListedSource listed(String prefix, String shown) {
    ListedFolder folder = walk(prefix, shown);
    SourceVersion version =
        SourceResolver.versionOf(usedOf(folder), () -> usedOf(walk(prefix, shown)));
    FolderTree tree = folder.tree();
    if (mayHoldShards(tree) && prefersShards(folder)) {
      return shardsIn(folder, shown, version);
    }
    LayoutDetector.Detected found = detect(tree);
    ListedSource listed =
        switch (found.layout()) {
          case METADATA -> withMetadata(() -> folder, shown).and(version);
          case SIDECARS -> new ListedSource(folder.withSidecars(), version);
          case CLASSES, UNLABELLED -> new ListedSource(folder.withClasses(found.folder()), version);
        };
    return described(listed, found, shown);
  }

  private ListedFolder walk(String prefix, String shown) {
    return new ListedFolder(prefix, shown, storage.list(prefix, Integer.MAX_VALUE), context);
  }

  /** A log file beside the samples is none of these. */
  private List<Blob> usedOf(ListedFolder folder) {
    return Stream.of(folder.samplesAndSidecars(), shardsOf(folder), metadataOf(folder))
        .flatMap(List::stream)
        .toList();
  }

  private LayoutDetector.Detected detect(FolderTree tree) {
    LayoutDetector.Detected found = new LayoutDetector(tree, context).detect();
    if (context.grows()
        && !EnumSet.of(Layout.CLASSES, Layout.UNLABELLED).contains(found.layout())) {
      throw new BatchbusException(
          "--rescan follows no metadata or sidecar files. Leave it out, or pass --layout classes");
    }
    List<String> outside = new ArrayList<>();
    String folder = found.layout() == Layout.CLASSES ? found.folder() : "";
    for (int end = 0; end < folder.length(); end = folder.indexOf('/', end) + 1) {
      String above = folder.substring(0, end);
      tree.entries(above).samples().forEach(name -> outside.add(tree.nameOf(above + name)));
    }
    ClassNumbers.leaveOut(List.of(), outside, context.mediaType(), report);
    return found;
  }

  private ListedSource described(ListedSource listed, LayoutDetector.Detected found, String shown) {
    if (found.layout() == Layout.METADATA) {
      report.layout("a folder with Hugging Face's metadata");
    } else if (found.layout() == Layout.SIDECARS) {
      report.layout("a folder in which files with one name form a sample");
    } else {
      boolean hasClasses = !listed.catalog().labels().orElseThrow().classes().isEmpty();
      report.layout(hasClasses ? "class folders" : "a folder without classes");
      report.media("the %s files".formatted(context.mediaType().noun()));
      report.labels(
          hasClasses
              ? "the folders in " + shown + found.folder()
              : "none; each is " + (found.layout() == Layout.UNLABELLED ? -1 : 0));
    }
    return listed;
  }

  private static List<Blob> metadataOf(ListedFolder folder) {
    return folder.named(FolderResolver::isMetadata);
  }

  private static boolean isMetadata(String path) {
    return LayoutDetector.METADATA_FILES.contains(path.substring(path.lastIndexOf('/') + 1));
  }

  private ListedSource withMetadata(Supplier<ListedFolder> walk, String shown) {
    ListedFolder folder = walk.get();
    List<Blob> tables = metadataOf(folder);
    if (tables.stream().map(table -> FileNames.suffix(table.name())).distinct().count() > 1) {
      throw new BatchbusException(
          "%s has metadata in several formats: %s. Name the file to serve"
              .formatted(Printable.of(shown), Examples.of(tables, "file")));
    }
    SourceVersion contents = SourceResolver.versionOf(tables, () -> metadataOf(walk.get()));
    List<String> names = tables.stream().map(Blob::name).toList();
    ListedSource listed =
        new SourceResolver(context)
            .list(tables, contents)
            .and(_ -> metadataOf(walk.get()).stream().map(Blob::name).toList().equals(names));
    int unnamed = folder.samples().size() - listed.catalog().size();
    if (unnamed > 0) {
      report.leaveOut(
          Units.count(unnamed, context.mediaType().noun()) + " that the metadata has no row for",
          "");
    }
    return listed;
  }

  /** The rows of what {@code save_to_disk} wrote may name any number of files beside it. */
  private boolean mayHoldShards(FolderTree tree) {
    List<String> top = tree.entries("").others();
    return !context.grows()
        && (count(tree, "", FEW_SAMPLES) < FEW_SAMPLES
            || top.containsAll(List.of("state.json", "dataset_info.json")));
  }

  /** Counts samples, and stops once it has that many. */
  private static int count(FolderTree tree, String folder, int enough) {
    FolderTree.Entries entries = tree.entries(folder);
    int count = entries.samples().size();
    for (Iterator<String> inner = entries.folders().iterator();
        count < enough && inner.hasNext(); ) {
      count += count(tree, folder + inner.next() + "/", enough - count);
    }
    return count;
  }

  private boolean prefersShards(ListedFolder folder) {
    int samples = folder.samples().size();
    boolean hasBoth = samples > 0 && !shardsOf(folder).isEmpty();
    if (hasBoth && samples < FEW_SAMPLES) {
      report.leaveOut(
          Units.count(samples, context.mediaType().noun()) + " beside the shards",
          "To serve those, move the shards away");
    }
    return samples == 0 || hasBoth;
  }

  /** Zip archives count only where there is nothing else, since they are often a folder's copy. */
  private static List<Blob> shardsOf(ListedFolder folder) {
    Set<String> tables = tablesBesideShards(folder);
    boolean hasSamples = !folder.samples().isEmpty();
    List<Blob> shards =
        folder.named(
            path ->
                FileKinds.isShard(path)
                    && !tables.contains(path)
                    && !(hasSamples && isMetadata(path)));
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

  private ListedSource shardsIn(ListedFolder folder, String shown, SourceVersion version) {
    List<Blob> shards = shardsOf(folder);
    if (shards.isEmpty()) {
      throw nothingIn(shown, folder);
    }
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
    if (ZipStore.isZip(shards.getFirst().name()) && !metadataOf(folder).isEmpty()) {
      throw new BatchbusException(
          "%s names files that are in %s. Unpack that, or move the metadata into it"
              .formatted(metadataOf(folder).getFirst(), shards.getFirst()));
    }
    Set<String> tables = tablesBesideShards(folder);
    if (!tables.isEmpty()) {
      report.ignore(Examples.of(new TreeSet<>(tables), "Parquet file") + " beside the tar shards");
    }
    return new SourceResolver(context).list(shards, version).and(version);
  }

  private BatchbusException nothingIn(String shown, ListedFolder folder) {
    MediaType mediaType = context.mediaType();
    List<Blob> unsupported = folder.named(mediaType::isUnsupportedFile);
    String remedy =
        context.mediaTypes().stream()
            .filter(other -> !other.equals(mediaType) && !folder.named(other::isFile).isEmpty())
            .findFirst()
            .map(
                other ->
                    "It has %ss: give a recipe with the field %s".formatted(other.noun(), other))
            .orElse(
                unsupported.isEmpty()
                    ? "Batchbus looks for .%s, and without --rescan for .tar, .tgz, .zip, .parquet and .arrow"
                        .formatted(String.join(", .", mediaType.suffixes()))
                    : "It has %s with an unsupported suffix. Convert or rename them"
                        .formatted(Examples.of(unsupported, mediaType.noun())));
    return new NoSamplesException(
        "%s holds no %ss. %s"
            .formatted(Printable.of(shown.replaceFirst("/$", "")), mediaType.noun(), remedy));
  }
}
