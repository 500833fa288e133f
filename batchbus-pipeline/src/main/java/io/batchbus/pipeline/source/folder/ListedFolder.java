package io.batchbus.pipeline.source.folder;

import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.FileCatalog;
import io.batchbus.pipeline.source.catalog.Labels;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.keyed.KeyGrouping;
import io.batchbus.pipeline.source.layout.ClassNumbers;
import io.batchbus.pipeline.source.layout.FolderTree;
import io.batchbus.pipeline.source.layout.LayoutDetector;
import io.batchbus.pipeline.source.layout.ListedTree;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.FileNames;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * A folder whose files are all listed, as those under a bucket's prefix or in a zip archive are.
 */
public final class ListedFolder {
  private final String prefix;
  private final String shown;
  private final List<Blob> files;
  private final ListingContext context;

  /**
   * Takes what is under the prefix.
   *
   * @param shown stands for the prefix in messages
   */
  public ListedFolder(String prefix, String shown, List<Blob> all, ListingContext context) {
    this.prefix = prefix;
    this.shown = shown;
    this.context = context;
    files =
        all.stream()
            .filter(blob -> !blob.name().endsWith("/") && !FileNames.isJunk(pathOf(blob)))
            .toList();
  }

  public Stream<String> paths() {
    return files.stream().map(this::pathOf);
  }

  public String pathOf(Blob file) {
    return file.name().substring(prefix.length());
  }

  public FolderTree tree() {
    return new ListedTree(
        shown, paths(), context.mediaType(), path -> FileHead.of(prefix + path, context.storage()));
  }

  public List<Blob> named(Predicate<String> isWanted) {
    return files.stream().filter(blob -> isWanted.test(pathOf(blob))).toList();
  }

  public List<Blob> samples() {
    return named(context.mediaType()::isFile);
  }

  /** Returns Hugging Face's tables. */
  public List<Blob> metadata() {
    return named(ListedFolder::isMetadata);
  }

  public static boolean isMetadata(String path) {
    return LayoutDetector.METADATA_FILES.contains(path.substring(path.lastIndexOf('/') + 1));
  }

  /** Returns the samples, and the files that have a sample's key. */
  public List<Blob> samplesAndSidecars() {
    Function<String, Optional<String>> keyOf =
        path -> KeyGrouping.parse(path).map(KeyGrouping.Name::key);
    Set<Optional<String>> keys =
        samples().stream().map(this::pathOf).map(keyOf).collect(Collectors.toSet());
    return named(path -> context.mediaType().isFile(path) || keys.contains(keyOf.apply(path)));
  }

  public Catalog withSidecars() {
    return SidecarCatalog.of(prefix, shown, samplesAndSidecars(), context);
  }

  /** Numbers and labels the samples of a folder in this one, as those of a local folder are. */
  public Catalog withClasses(String folder) {
    String root = prefix + folder;
    List<Blob> samples = samples().stream().filter(blob -> blob.name().startsWith(root)).toList();
    Map<Boolean, List<Blob>> byPlace =
        samples.stream()
            .collect(
                Collectors.partitioningBy(blob -> blob.name().indexOf('/', root.length()) >= 0));
    List<Blob> classed = byPlace.getOrDefault(true, List.of());
    ClassNumbers.leaveOut(
        named(context.mediaType()::isUnsupportedFile),
        classed.isEmpty() ? List.of() : byPlace.getOrDefault(false, List.of()),
        context.mediaType(),
        context.report());
    Function<Blob, String> className =
        blob -> blob.name().substring(root.length()).split("/", 2)[0];
    Function<Blob, String> parent = blob -> blob.name().substring(0, blob.name().lastIndexOf('/'));
    List<Blob> sorted = new ArrayList<>(classed.isEmpty() ? samples : classed);
    sorted.sort(
        Comparator.comparing(className, ClassNumbers.ORDER)
            .thenComparing(parent, ClassNumbers.ORDER)
            .thenComparing(Blob::name, ClassNumbers.ORDER));
    List<String> paths = sorted.stream().map(blob -> blob.name().substring(root.length())).toList();
    if (classed.isEmpty()) {
      ClassNumbers.requireUnpinned(shown + folder, context);
    }
    Labels labels =
        classed.isEmpty()
            ? new Labels(_ -> 0, List.of())
            : ClassNumbers.labelsOf(paths, shown + folder, context);
    return FileCatalog.of(
        context.storage(),
        sorted.stream().map(Blob::name).toList(),
        Optional.of(sorted.stream().map(Blob::version).toList()),
        Optional.of(ClassNumbers.served(labels, context)),
        List.of(),
        Optional.of(prefix),
        0);
  }
}
