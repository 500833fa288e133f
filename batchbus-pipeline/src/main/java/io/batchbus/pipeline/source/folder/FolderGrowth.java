package io.batchbus.pipeline.source.folder;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.ColumnTable;
import io.batchbus.pipeline.source.catalog.Examples;
import io.batchbus.pipeline.source.catalog.Layout;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.NoSamplesException;
import io.batchbus.pipeline.storage.FileStamp;
import io.batchbus.pipeline.storage.UnfinishedFiles;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.nio.file.Path;
import java.time.Instant;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;

/**
 * Numbers the samples of a growing folder. The numbers are kept on disk, and all servers of the
 * folder append to them in turn, so that a sample has one number in all of them and in any later
 * one.
 */
final class FolderGrowth {
  private static final String NUMBERS = "numbers of ";

  private final Path root;
  private final ListingContext context;

  /** Those of its folders at the last scan, unless that left a file for later. */
  private Map<Path, String> stamps = Map.of();

  FolderGrowth(Path root, ListingContext context) {
    this.root = root;
    this.context = context;
  }

  static boolean keepsNumbersAfter(long gone, int size) {
    return gone <= Math.min(size / 2, Math.max(100, size / 100));
  }

  /** Returns the listing that a server starts with, of a folder in which it has found those. */
  ColumnTable first(ClassFolders found) {
    ColumnTable listing = context.disk().locked(() -> number(found));
    List<Path> later =
        found.missingFrom(contentsOf(listing)).map(ClassFolders.LabelledFile::path).toList();
    if (!later.isEmpty()) {
      context
          .report()
          .leaveOut(
              Examples.of(later, "unfinished file") + " for now", "Each is taken once it is whole");
    }
    return listing;
  }

  private ColumnTable number(ClassFolders found) {
    Optional<ColumnTable> saved = saved();
    if (saved.isPresent()) {
      ClassFolders earlier = contentsOf(saved.get());
      long gone = earlier.countMissingFrom(found);
      if (keepsNumbersAfter(gone, earlier.samples().size())) {
        return extend(saved.get(), finishedNewIn(found, earlier), true);
      }
      context.warn(
          "%s of the last listing are gone, so all are numbered anew. To keep the labels, pass --classes"
              .formatted(Units.count(gone, context.mediaType().noun())));
    }
    ClassFolders finished = finishedNewIn(found, new ClassFolders(List.of(), List.of()));
    if (finished.samples().isEmpty()) {
      throw new NoSamplesException(
          Printable.of(
              "%s holds only files that are cut off or still being written. Start once one is whole"
                  .formatted(root)));
    }
    return save(FolderCatalog.pack(root, finished, finished.identity()));
  }

  /** Returns that listing itself, if the folder has nothing new. */
  synchronized ColumnTable next(ColumnTable listing) {
    if (!stamps.isEmpty() && FolderVersion.changedIn(stamps).isEmpty()) {
      return listing;
    }
    Instant start = Instant.now();
    Map<Path, String> later = new HashMap<>();
    ClassFolders found =
        ClassFolders.scan(
            root, context, folder -> later.put(folder, FileStamp.ofReadSince(folder, start)));
    ClassFolders known = contentsOf(listing);
    if (known.classes().isEmpty() != found.classes().isEmpty()
        && !found.samples().isEmpty()
        && context.layout().filter(Layout.UNLABELLED::equals).isEmpty()) {
      throw new BatchbusException(
          Printable.of(
              (known.classes().isEmpty()
                      ? "%s had no classes, and now has samples in subfolders. Put all samples into class folders, or none"
                      : "%s has lost the samples in its class folders. Put them back, or make a new loader")
                  .formatted(root)));
    }
    ClassFolders added = finishedNewIn(found, known);
    boolean hasAll = added.samples().size() == found.countMissingFrom(known);
    stamps = hasAll ? later : Map.of();
    if (added.samples().isEmpty() && known.classes().containsAll(added.classes())) {
      return listing;
    }
    return context
        .disk()
        .locked(
            () -> {
              Optional<ColumnTable> saved = saved();
              Optional<ColumnTable> longer = saved.filter(other -> goesOnFrom(other, listing));
              // If a later server has numbered the folder anew, its numbers stay on disk.
              return extend(longer.orElse(listing), added, saved.isEmpty() || longer.isPresent());
            });
  }

  private boolean goesOnFrom(ColumnTable other, ColumnTable own) {
    List<ClassFolders.LabelledFile> known = contentsOf(own).samples();
    List<ClassFolders.LabelledFile> all = contentsOf(other).samples();
    return other.texts("identity").equals(own.texts("identity"))
        && all.size() >= known.size()
        && all.subList(0, known.size()).equals(known);
  }

  private static ClassFolders finishedNewIn(ClassFolders found, ClassFolders known) {
    List<ClassFolders.LabelledFile> added = found.missingFrom(known).toList();
    if (added.isEmpty()) {
      return new ClassFolders(added, found.classes());
    }
    UnfinishedFiles unfinished = new UnfinishedFiles();
    return new ClassFolders(
        added.stream().filter(file -> !unfinished.contains(file.path())).toList(), found.classes());
  }

  private ColumnTable extend(ColumnTable listing, ClassFolders added, boolean saves) {
    ClassFolders known = contentsOf(listing);
    ClassFolders grown = known.withNewOf(asTheyCame(added));
    if (grown.samples().size() == known.samples().size()
        && grown.classes().equals(known.classes())) {
      return listing;
    }
    ColumnTable longer = FolderCatalog.pack(root, grown, listing.texts("identity").getFirst());
    return saves ? save(longer) : longer;
  }

  /** In the order of their names, a run of new samples would have few classes. */
  private static ClassFolders asTheyCame(ClassFolders added) {
    Map<Path, Instant> times = new HashMap<>();
    added.samples().forEach(file -> times.put(file.path(), FileStamp.changedAt(file.path())));
    Comparator<ClassFolders.LabelledFile> byTime =
        Comparator.comparing(file -> Objects.requireNonNull(times.get(file.path())));
    return new ClassFolders(added.samples().stream().sorted(byTime).toList(), added.classes());
  }

  private ClassFolders contentsOf(ColumnTable listing) {
    return new ClassFolders(new PackedFiles(root, listing), listing.texts("classes"));
  }

  private Optional<ColumnTable> saved() {
    return context
        .disk()
        .listing(NUMBERS + context.mediaType(), FolderCatalog.variant(context))
        .map(ColumnTable::of);
  }

  private ColumnTable save(ColumnTable listing) {
    context
        .disk()
        .saveListing(
            NUMBERS + context.mediaType(), FolderCatalog.variant(context), listing.toBytes());
    return listing;
  }
}
