package io.batchbus.pipeline.source.folder;

import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.MediaType;
import io.batchbus.pipeline.source.catalog.SourceReport;
import io.batchbus.pipeline.source.layout.ClassNumbers;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * The images, recordings or videos under a folder, numbered and labelled as torchvision's {@code
 * ImageFolder} does it. Each subfolder is a class. If none of them holds an image, the folder's own
 * images have label 0.
 */
record ClassFolders(List<LabelledFile> samples, List<String> classes) {
  /** One sample. */
  record LabelledFile(Path path, int label) {}

  /**
   * Lists a folder.
   *
   * @param report is told of everything that is left out or could shift a label
   * @param visited is told of every folder that was read
   */
  static ClassFolders scan(
      Path root, ListingContext context, SourceReport report, Consumer<Path> visited) {
    MediaType mediaType = context.mediaType();
    FolderEntries top = FolderEntries.of(root, mediaType);
    visited.accept(root);
    List<String> found = top.folders().stream().map(each -> each.getFileName().toString()).toList();
    ClassNumbers numbers = new ClassNumbers(found, context.classes());
    List<LabelledFile> samples = new ArrayList<>();
    List<Path> unsupported = new ArrayList<>(top.unsupportedFiles());
    for (int place = 0; place < found.size(); place++) {
      for (FolderEntries listing : top.enter(top.folders().get(place)).withDescendants()) {
        visited.accept(listing.folder());
        unsupported.addAll(listing.unsupportedFiles());
        if (!listing.samples().isEmpty()) {
          int label = numbers.labelOf(root + "/", place);
          listing.samples().forEach(path -> samples.add(new LabelledFile(path, label)));
        }
      }
    }
    ClassNumbers.leaveOut(
        unsupported, samples.isEmpty() ? List.of() : top.samples(), mediaType, report);
    if (samples.isEmpty()) {
      if (!top.samples().isEmpty()) {
        ClassNumbers.requireUnpinned(root.toString(), context);
      }
      return new ClassFolders(
          top.samples().stream().map(path -> new LabelledFile(path, 0)).toList(), List.of());
    }
    numbers.warnOfEmpty(mediaType, report);
    return new ClassFolders(samples, numbers.classes());
  }

  /** Lists it again, and reports nothing. */
  static ClassFolders scan(Path root, ListingContext context, Consumer<Path> visited) {
    return scan(root, context, new SourceReport(_ -> {}), visited);
  }

  String identity() {
    return Catalog.identityOf(
        samples.size(), sample -> String.valueOf(samples.get(sample).path().getFileName()));
  }

  Stream<LabelledFile> missingFrom(ClassFolders other) {
    Set<Path> present = other.samples.stream().map(LabelledFile::path).collect(Collectors.toSet());
    return samples.stream().filter(file -> !present.contains(file.path()));
  }

  long countMissingFrom(ClassFolders other) {
    return missingFrom(other).count();
  }

  /** Appends the images and classes of a later listing that are new. None is dropped or moved. */
  ClassFolders withNewOf(ClassFolders later) {
    List<String> allClasses =
        Stream.concat(classes.stream(), later.classes.stream()).distinct().toList();
    List<LabelledFile> all = new ArrayList<>(samples);
    for (LabelledFile file : later.missingFrom(this).toList()) {
      int label = later.classes.isEmpty() ? 0 : allClasses.indexOf(later.classes.get(file.label()));
      all.add(new LabelledFile(file.path(), label));
    }
    return new ClassFolders(all, allClasses);
  }
}
