package io.batchbus.pipeline.source.tar;

import io.batchbus.pipeline.source.catalog.Labels;
import io.batchbus.pipeline.source.catalog.Layout;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.keyed.KeyedCatalog;
import io.batchbus.pipeline.source.keyed.KeyedFiles;
import io.batchbus.pipeline.source.layout.ClassNumbers;
import io.batchbus.pipeline.source.layout.LayoutDetector;
import io.batchbus.pipeline.source.layout.ListedTree;
import io.batchbus.pipeline.storage.FileNames;
import io.batchbus.text.Units;
import java.util.List;
import java.util.Optional;
import java.util.function.Predicate;
import java.util.stream.Stream;

/** Takes the folders in tar files for classes, if the samples are single files. */
final class TarFolders {
  /** The samples of each shard, and the labels of all, if their folders give any. */
  record Labelled(List<KeyedFiles> parts, Optional<Labels> labels) {}

  private final String root;
  private final ListingContext context;

  TarFolders(String root, ListingContext context) {
    this.root = root;
    this.context = context;
  }

  static List<KeyedFiles> select(List<KeyedFiles> parts, Predicate<String> path) {
    return parts.stream()
        .map(part -> part.select(sample -> path.test(FileNames.relative(part.keys().get(sample)))))
        .toList();
  }

  private static Stream<String> paths(List<KeyedFiles> parts, String folder) {
    return parts.stream()
        .flatMap(part -> part.keys().stream())
        .map(key -> FileNames.relative(key).substring(folder.length()));
  }

  Labelled label(List<KeyedFiles> parts) {
    Labelled unchanged = new Labelled(parts, Optional.empty());
    List<String> media = KeyedCatalog.mediaFields(parts, context);
    if (media.isEmpty() || context.layout().filter(given -> given != Layout.CLASSES).isPresent()) {
      return unchanged;
    }
    if (context.layout().isEmpty()
        && !parts.stream().allMatch(part -> media.containsAll(part.fields()))) {
      if (parts.size() == 1) { // Whoever names several shards has chosen what they hold.
        detector(parts).refuseSplits();
      }
      return unchanged;
    }
    if (paths(parts, context.archiveFolder()).noneMatch(path -> path.contains("/"))) {
      return unchanged;
    }
    String inner = detector(parts).detect().folder();
    String folder = context.archiveFolder() + inner;
    Predicate<String> isInClass =
        path -> path.startsWith(folder) && path.indexOf('/', folder.length()) >= 0;
    List<KeyedFiles> classed = select(parts, isInClass);
    List<String> paths = paths(classed, folder).toList();
    // A shard's only folder is no class, but a split that was named inside an archive may have one.
    int fewest = context.archiveFolder().isEmpty() ? 2 : 1;
    if (context.classes().isEmpty()
        && paths.stream().map(path -> path.split("/", 2)[0]).distinct().count() < fewest) {
      return unchanged;
    }
    ClassNumbers.leaveOut(
        List.of(),
        paths(parts, "").filter(isInClass.negate()).toList(),
        context.mediaType(),
        context.report());
    context.report().layout(Units.count(parts.size(), "tar file") + " of class folders");
    context.report().labels("the folders in " + root + inner);
    return new Labelled(classed, Optional.of(ClassNumbers.labelsOf(paths, root + inner, context)));
  }

  private LayoutDetector detector(List<KeyedFiles> parts) {
    String suffix = "." + context.mediaType().suffixes().getFirst();
    Stream<String> files = paths(parts, context.archiveFolder()).map(path -> path + suffix);
    return new LayoutDetector(new ListedTree(root, files, context.mediaType(), _ -> ""), context);
  }
}
