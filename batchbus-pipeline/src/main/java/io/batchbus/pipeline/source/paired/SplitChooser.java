package io.batchbus.pipeline.source.paired;

import io.batchbus.pipeline.source.catalog.Examples;
import io.batchbus.pipeline.source.layout.Splits;
import io.batchbus.pipeline.storage.FileNames;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Finds which images of a folder belong to a split, and refuses to serve several splits as one. */
record SplitChooser(PairedFolder folder, YoloConfig config) {
  /** Where Pascal VOC lists its splits. */
  private static final String LISTS = "ImageSets/Segmentation/";

  /**
   * Takes the images by their paths in the dataset's folder. Without a split's name, it takes all.
   */
  List<String> choose(List<String> images, String split) {
    if (split.contains("/")) {
      return images.stream().filter(path -> path.startsWith(split + "/")).toList();
    }
    Map<String, List<String>> splits = splits(images);
    if (split.isEmpty() && splits.isEmpty()) {
      return images;
    }
    if (split.isEmpty() && new HashSet<>(splits.values()).size() > 1) {
      throw folder.error(
          "holds the splits %s. Name one, as in %s"
              .formatted(
                  String.join(" and ", splits.keySet()),
                  folder
                      .tree()
                      .nameOf(
                          splits.keySet().stream()
                              .min(
                                  Comparator.comparing(
                                      name -> Splits.useOf(name).orElse(Splits.Use.TEST)))
                              .orElseThrow())));
    }
    List<String> entries = split.isEmpty() ? splits.values().iterator().next() : splits.get(split);
    if (entries == null
        && images.stream().anyMatch(path -> path.startsWith(folder.images() + split + "/"))) {
      entries = List.of(folder.images() + split);
    }
    if (entries == null) {
      throw folder.missing(
          "has no split \"%s\". It has: %s"
              .formatted(split, splits.isEmpty() ? "none" : String.join(", ", splits.keySet())));
    }
    Set<String> chosen = new HashSet<>();
    entries.forEach(
        entry -> chosen.addAll(isList(entry) ? listedIn(entry, images) : under(entry, images)));
    return images.stream().filter(chosen::contains).toList();
  }

  /** Returns whether two different paths come to the same images, as another folder's may. */
  private boolean isOfAnotherFolder(List<String> images) {
    List<List<String>> found =
        config.splits().values().stream()
            .flatMap(List::stream)
            .distinct()
            .filter(entry -> !isList(entry))
            .flatMap(entry -> find(entry, images).stream())
            .toList();
    return new HashSet<>(found).size() < found.size();
  }

  private static boolean isList(String entry) {
    return FileNames.suffix(entry).equals("txt");
  }

  private Map<String, List<String>> splits(List<String> images) {
    if (!config.splits().isEmpty() && !isOfAnotherFolder(images)) {
      return config.splits();
    }
    Map<String, List<String>> splits = new TreeMap<>();
    if (folder.tree().entries("").folders().contains("ImageSets")
        && folder.tree().entries("ImageSets/").folders().contains("Segmentation")) {
      folder
          .tree()
          .entries(LISTS)
          .others()
          .forEach(name -> splits.put(FileNames.stem(name), List.of(LISTS + name)));
    } else {
      folder.tree().entries(folder.images()).folders().stream()
          .filter(name -> Splits.useOf(name).isPresent())
          .forEach(name -> splits.put(name, List.of(folder.images() + name)));
    }
    if (splits.isEmpty()) {
      Set<String> stems = images.stream().map(FileNames::stem).collect(Collectors.toSet());
      folder.tree().entries("").others().stream()
          .filter(name -> isList(name) && Splits.useOf(name).isPresent())
          .filter(name -> !stems.contains(FileNames.stem(name))) // That one is an image's labels.
          .forEach(name -> splits.put(FileNames.stem(name), List.of(name)));
    }
    return splits;
  }

  /** A typed path may start on another machine, so these are its ends, the longest first. */
  private static Stream<String> endsOf(String typed) {
    String path = typed.strip().replace('\\', '/').replaceFirst("/+$", "");
    return Stream.iterate(
        path,
        end -> !end.isEmpty(),
        end -> end.contains("/") ? end.substring(end.indexOf('/') + 1) : "");
  }

  private static Optional<List<String>> find(String entry, List<String> images) {
    return endsOf(entry)
        .map(
            end ->
                images.stream()
                    .filter(path -> path.startsWith(end + "/") || path.equals(end))
                    .toList())
        .filter(found -> !found.isEmpty())
        .findFirst();
  }

  private List<String> under(String entry, List<String> images) {
    return find(entry, images)
        .orElseThrow(
            () ->
                folder.missing("has no images in %s. Mend that path in its YAML".formatted(entry)));
  }

  private List<String> listedIn(String entry, List<String> images) {
    String text =
        endsOf(entry)
            .map(folder::read)
            .flatMap(Optional::stream)
            .findFirst()
            .orElseThrow(
                () ->
                    folder.missing(
                        "lacks the list %s. Mend that path in its YAML".formatted(entry)));
    Map<String, String> byName = new HashMap<>();
    images.forEach(
        path -> {
          byName.put(path, path);
          byName.put(path.substring(folder.images().length()), path);
          byName.put(FileNames.stem(path.substring(folder.images().length())), path);
        });
    List<String> found = new ArrayList<>();
    List<String> missing = new ArrayList<>();
    text.lines()
        .filter(line -> !line.isBlank())
        .forEach(
            line ->
                endsOf(line)
                    .map(byName::get)
                    .filter(Objects::nonNull)
                    .findFirst()
                    .ifPresentOrElse(found::add, () -> missing.add(line)));
    if (!missing.isEmpty()) {
      folder
          .context()
          .report()
          .leaveOut(
              "%s that %s names, and the folder lacks"
                  .formatted(Examples.of(missing, "image"), entry),
              "");
    }
    return found;
  }
}
