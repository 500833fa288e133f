package io.batchbus.pipeline.source.folder;

import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.SourceVersion;
import io.batchbus.pipeline.storage.FileStamp;
import java.nio.file.Path;
import java.time.Instant;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;

/**
 * The version of a folder. While the stamps of it and its subfolders are the same, so is the
 * listing. Otherwise it is listed again, since a log file beside the samples changes nothing.
 */
final class FolderVersion implements SourceVersion {
  private final Path root;
  private final ListingContext context;
  private final Instant listedAt;
  private Map<Path, String> stamps;
  private boolean isOutdated;

  FolderVersion(Path root, ListingContext context, Instant listedAt, Map<Path, String> stamps) {
    this.root = root;
    this.context = context;
    this.listedAt = listedAt;
    this.stamps = stamps;
  }

  static Set<Path> changedIn(Map<Path, String> stamps) {
    Instant now = Instant.now();
    Set<Path> changed = new HashSet<>(stamps.keySet());
    changed.removeIf(folder -> FileStamp.ofReadSince(folder, now).equals(stamps.get(folder)));
    return changed;
  }

  @Override
  public synchronized boolean isCurrent(Catalog catalog) {
    Instant start = Instant.now();
    Set<Path> changed = isOutdated ? Set.of() : changedIn(stamps);
    if (!changed.isEmpty() && catalog instanceof FolderCatalog served) {
      Map<Path, String> later = new HashMap<>();
      Consumer<Path> stamp = folder -> later.put(folder, FileStamp.ofReadSince(folder, start));
      ClassFolders found = ClassFolders.scan(root, context, stamp);
      isOutdated =
          context.grows()
              ? !FolderGrowth.keepsNumbersAfter(
                  served.contents().countMissingFrom(found), served.size())
              : !found.equals(served.contents()) || hasReplacedFiles(found, changed);
      stamps = later;
    }
    return !isOutdated;
  }

  /** The stream may hold rows of the earlier file, or know it as a bad one. */
  private boolean hasReplacedFiles(ClassFolders found, Set<Path> changed) {
    return found.samples().stream()
        .map(ClassFolders.LabelledFile::path)
        .anyMatch(
            file ->
                changed.contains(file.getParent()) && FileStamp.hasChangedSince(file, listedAt));
  }
}
