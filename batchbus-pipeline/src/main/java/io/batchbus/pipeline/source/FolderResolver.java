package io.batchbus.pipeline.source;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.PairedResolver.Found;
import io.batchbus.pipeline.source.catalog.Examples;
import io.batchbus.pipeline.source.catalog.Layout;
import io.batchbus.pipeline.source.catalog.ListedSource;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.MediaType;
import io.batchbus.pipeline.source.catalog.NoSamplesException;
import io.batchbus.pipeline.source.catalog.SourceReport;
import io.batchbus.pipeline.source.catalog.SourceVersion;
import io.batchbus.pipeline.source.folder.FileHead;
import io.batchbus.pipeline.source.folder.FolderCatalog;
import io.batchbus.pipeline.source.folder.ListedFolder;
import io.batchbus.pipeline.source.folder.LocalTree;
import io.batchbus.pipeline.source.layout.ClassNumbers;
import io.batchbus.pipeline.source.layout.FolderTree;
import io.batchbus.pipeline.source.layout.LayoutDetector;
import io.batchbus.pipeline.source.paired.YoloTexts;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.FileNames;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.EnumSet;
import java.util.List;
import java.util.Optional;
import java.util.function.Supplier;
import java.util.stream.Stream;

/**
 * Lists a folder, a bucket's prefix or a folder in a zip archive: its samples, or else its shards.
 */
final class FolderResolver {
  private final ListingContext context;
  private final Storage storage;
  private final SourceReport report;
  private final FolderShards shards;
  private final PairedResolver pairs;

  FolderResolver(ListingContext context) {
    this.context = context;
    storage = context.storage();
    report = context.report();
    shards = new FolderShards(context);
    pairs = new PairedResolver(context);
  }

  /** A large folder of classes is read from its saved listing, and is never walked here. */
  ListedSource local(String source) {
    String prefix = source + "/";
    Supplier<ListedFolder> walk = () -> walk(prefix, prefix);
    LocalTree tree = new LocalTree(Path.of(source), context);
    Optional<ListedSource> paired = paired(tree, prefix, prefix);
    if (paired.isPresent()) {
      return paired.get();
    }
    boolean mayHoldShards = shards.mayBeIn(tree);
    SourceVersion size = tree.versionOf(mayHoldShards, shards::mayBeIn);
    SourceVersion sameShards = _ -> true;
    if (mayHoldShards) {
      ListedFolder folder = walk.get();
      sameShards =
          SourceResolver.versionOf(FolderShards.of(folder), () -> FolderShards.of(walk.get()));
      if (shards.arePreferredIn(folder)) {
        return shardsIn(folder, prefix, sameShards).and(size);
      }
    }
    LayoutDetector.Detected found = detect(tree, prefix);
    SourceVersion layout =
        tree.versionOf(found, later -> new LayoutDetector(later, context).detect());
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
    boolean hasMetadata = hasMetadata(tree);
    return described(listed, found, prefix)
        .and(layout)
        .and(sameShards)
        .and(size)
        .and(_ -> hasMetadata || pairs.around(prefix, prefix).isEmpty());
  }

  /** The shown name stands for the prefix in messages. */
  ListedSource listed(String prefix, String shown) {
    ListedFolder folder = walk(prefix, shown);
    SourceVersion version =
        SourceResolver.versionOf(usedOf(folder), () -> usedOf(walk(prefix, shown)));
    FolderTree tree = folder.tree();
    Optional<ListedSource> paired = paired(tree, prefix, shown);
    if (paired.isPresent()) {
      return paired.get();
    }
    if (shards.mayBeIn(tree) && shards.arePreferredIn(folder)) {
      return shardsIn(folder, shown, version);
    }
    LayoutDetector.Detected found = detect(tree, prefix);
    ListedSource listed =
        switch (found.layout()) {
          case METADATA -> withMetadata(() -> folder, shown).and(version);
          case SIDECARS -> new ListedSource(folder.withSidecars(), version);
          case CLASSES, UNLABELLED -> new ListedSource(folder.withClasses(found.folder()), version);
        };
    return described(listed, found, shown);
  }

  /** Lists a split of images beside their masks or YOLO labels, if the folder has those. */
  Optional<ListedSource> paired(String folder, String split) {
    return pairs.in(new LocalTree(Path.of(folder), context), folder + "/", split).map(Found::list);
  }

  boolean isPaired(String folder) {
    return pairs.in(new LocalTree(Path.of(folder), context), folder + "/", "").isPresent();
  }

  /** A dataset around the folder comes first, since it may have the YAML file and the splits. */
  private Optional<ListedSource> paired(FolderTree tree, String prefix, String shown) {
    Optional<Found> around = hasMetadata(tree) ? Optional.empty() : pairs.around(prefix, shown);
    return around.or(() -> pairs.in(tree, prefix, "")).map(Found::list);
  }

  private static boolean hasMetadata(FolderTree tree) {
    return tree.entries("").others().stream().anyMatch(ListedFolder::isMetadata);
  }

  boolean holdsOnlyShards(String folder) {
    return FolderShards.count(new LocalTree(Path.of(folder), context), "", 1) == 0
        && !FolderShards.of(walk(folder + "/", folder + "/")).isEmpty();
  }

  private ListedFolder walk(String prefix, String shown) {
    return new ListedFolder(prefix, shown, storage.list(prefix, Integer.MAX_VALUE), context);
  }

  /** A log file beside the samples is none of these. */
  private List<Blob> usedOf(ListedFolder folder) {
    return Stream.of(folder.samplesAndSidecars(), FolderShards.of(folder), folder.metadata())
        .flatMap(List::stream)
        .toList();
  }

  private LayoutDetector.Detected detect(FolderTree tree, String prefix) {
    LayoutDetector detector = new LayoutDetector(tree, context);
    LayoutDetector.Detected found = detector.detect();
    if (YoloTexts.areWanted(context)
        && (found.layout() != Layout.METADATA || context.annotations().boxFormat().isEmpty())) {
      YoloTexts.refuseAmongImages(
          tree,
          Stream.concat(Stream.of(found.folder()), detector.probe(found.folder()).stream())
              .toList());
    }
    detector.refuseLabelsElsewhere(found, name -> FileHead.above(prefix, name, storage));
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

  private ListedSource withMetadata(Supplier<ListedFolder> walk, String shown) {
    ListedFolder folder = walk.get();
    List<Blob> tables = folder.metadata();
    if (tables.stream().map(table -> FileNames.suffix(table.name())).distinct().count() > 1) {
      throw new BatchbusException(
          "%s has metadata in several formats: %s. Name the file to serve"
              .formatted(Printable.of(shown), Examples.of(tables, "file")));
    }
    SourceVersion contents = SourceResolver.versionOf(tables, () -> walk.get().metadata());
    List<String> names = tables.stream().map(Blob::name).toList();
    ListedSource listed =
        new SourceResolver(context)
            .list(tables, contents)
            .and(_ -> walk.get().metadata().stream().map(Blob::name).toList().equals(names));
    int unnamed = folder.samples().size() - listed.catalog().size();
    if (unnamed > 0) {
      report.leaveOut(
          Units.count(unnamed, context.mediaType().noun()) + " that the metadata has no row for",
          "");
    }
    return listed;
  }

  private ListedSource shardsIn(ListedFolder folder, String shown, SourceVersion version) {
    if (FolderShards.of(folder).isEmpty()) {
      throw nothingIn(shown, folder);
    }
    return shards.list(folder, shown, version);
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
                    ? "Batchbus looks for .%s, and for .tar, .tgz, .zip, .parquet and .arrow"
                        .formatted(String.join(", .", mediaType.suffixes()))
                    : "It has %s with an unsupported suffix. Convert or rename them"
                        .formatted(Examples.of(unsupported, mediaType.noun())));
    return new NoSamplesException(
        "%s holds no %ss. %s"
            .formatted(Printable.of(shown.replaceFirst("/$", "")), mediaType.noun(), remedy));
  }
}
