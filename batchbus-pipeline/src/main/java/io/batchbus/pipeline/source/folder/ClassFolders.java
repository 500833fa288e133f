package io.batchbus.pipeline.source.folder;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.MediaType;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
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
  private static final int EXAMPLES = 3;
  private static final Set<String> OTHER_SPLITS = Set.of("val", "valid", "validation", "test");

  /** One sample. */
  record LabelledFile(Path path, int label) {}

  /**
   * Lists a folder.
   *
   * @param pinned the classes that give the labels, if they are not the folder's own
   * @param warn is told of everything that is left out or could shift a label
   * @param visited is told of every folder that was read
   */
  static ClassFolders scan(
      Path root,
      MediaType mediaType,
      Optional<List<String>> pinned,
      Consumer<String> warn,
      Consumer<Path> visited) {
    FolderEntries top = FolderEntries.of(root, mediaType);
    visited.accept(root);
    List<String> found = ClassNames.of(top);
    Map<String, Integer> pinnedLabels = new HashMap<>();
    pinned.ifPresent(names -> names.forEach(name -> pinnedLabels.put(name, pinnedLabels.size())));
    List<LabelledFile> samples = new ArrayList<>();
    List<Path> unsupported = new ArrayList<>(top.unsupportedFiles());
    Set<String> filled = new HashSet<>();
    for (int i = 0; i < found.size(); i++) {
      Integer label = pinned.isPresent() ? pinnedLabels.get(found.get(i)) : Integer.valueOf(i);
      for (FolderEntries listing : top.enter(top.folders().get(i)).withDescendants()) {
        visited.accept(listing.folder());
        unsupported.addAll(listing.unsupportedFiles());
        for (Path path : listing.samples()) {
          if (label == null) {
            throw notPinned(top.folders().get(i), pinned.orElseThrow());
          }
          samples.add(new LabelledFile(path, label));
          filled.add(found.get(i));
        }
      }
    }
    if (!unsupported.isEmpty()) {
      warn.accept(
          leftOut(unsupported, mediaType, "with an unsupported suffix", "Convert or rename them"));
    }
    if (samples.isEmpty()) {
      return withoutClasses(top, pinned.isPresent());
    }
    if (!top.samples().isEmpty()) {
      warn.accept(
          leftOut(top.samples(), mediaType, "beside the class folders", "Move them into one"));
    }
    List<String> classes = pinned.orElse(found);
    List<String> empty = classes.stream().filter(name -> !filled.contains(name)).toList();
    if (!empty.isEmpty()) {
      warn.accept(
          "no %ss for %s, whose labels stay unused"
              .formatted(mediaType.noun(), someOf(empty, "class")));
    }
    if (found.contains("train") && found.stream().anyMatch(OTHER_SPLITS::contains)) {
      warn.accept(
          "the labels are the %s, which look like splits. Did you mean to serve %s?"
              .formatted(someOf(found, "folder"), Printable.of(root.resolve("train"))));
    }
    return new ClassFolders(samples, classes);
  }

  /** Appends the images and classes of a later listing that are new. None is dropped or moved. */
  ClassFolders withNewOf(ClassFolders later) {
    Set<Path> known = samples.stream().map(LabelledFile::path).collect(Collectors.toSet());
    List<String> allClasses =
        Stream.concat(classes.stream(), later.classes.stream()).distinct().toList();
    List<LabelledFile> all = new ArrayList<>(samples);
    for (LabelledFile file : later.samples) {
      if (!known.contains(file.path())) {
        int label =
            later.classes.isEmpty() ? 0 : allClasses.indexOf(later.classes.get(file.label()));
        all.add(new LabelledFile(file.path(), label));
      }
    }
    return new ClassFolders(all, allClasses);
  }

  private static ClassFolders withoutClasses(FolderEntries top, boolean pinned) {
    String root = Printable.of(top.folder());
    if (pinned && !top.samples().isEmpty()) {
      throw new BatchbusException(
          root + " has no class folders to label. Sort the files into some, or drop --classes");
    }
    return new ClassFolders(
        top.samples().stream().map(path -> new LabelledFile(path, 0)).toList(), List.of());
  }

  private static BatchbusException notPinned(Path folder, List<String> pinned) {
    return new BatchbusException(
        "the class folder %s is not among the %s of --classes. Add it there, one name to a line"
            .formatted(Printable.of(folder), someOf(pinned, "class")));
  }

  /** A validation folder that lacks a class would otherwise shift the labels unnoticed. */
  static Optional<String> compareWithTraining(Path root, List<String> found) {
    Path training = root.toAbsolutePath().normalize().resolveSibling("train");
    if (!Files.isDirectory(training)
        || !Files.isReadable(training)
        || !Files.isExecutable(training)) {
      return Optional.empty();
    }
    List<String> theirs = ClassNames.of(FolderEntries.of(training));
    if (theirs.equals(found) || theirs.stream().noneMatch(new HashSet<>(found)::contains)) {
      return Optional.empty();
    }
    return Optional.of(
        "this folder has %s and %s has %d, so their labels may differ. To pin them, add --classes %2$s"
            .formatted(Units.count(found.size(), "class"), Printable.of(training), theirs.size()));
  }

  private static String leftOut(List<Path> files, MediaType mediaType, String why, String remedy) {
    return "left out %s %s. %s".formatted(someOf(files, mediaType.noun()), why, remedy);
  }

  private static String someOf(Collection<?> things, String noun) {
    return "%s (%s%s)"
        .formatted(
            Units.count(things.size(), noun),
            things.stream().limit(EXAMPLES).map(Printable::of).collect(Collectors.joining(", ")),
            things.size() > EXAMPLES ? ", ..." : "");
  }
}
