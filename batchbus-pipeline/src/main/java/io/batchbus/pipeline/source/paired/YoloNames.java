package io.batchbus.pipeline.source.paired;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.pipeline.source.catalog.BoxClasses;
import io.batchbus.pipeline.source.catalog.Examples;
import io.batchbus.pipeline.source.folder.FileHead;
import io.batchbus.pipeline.source.layout.FolderTree;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.FileNames;
import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Finds the YAML and the lists that name the classes of a YOLO folder. */
record YoloNames(PairedFolder folder) {
  static final String CLASS_LIST = "classes.txt";

  YoloConfig config() {
    FolderTree tree = folder.tree();
    List<YoloConfig> own =
        tree.entries("").others().stream()
            .filter(YoloConfig::mayBe)
            .sorted(Comparator.comparing(name -> !name.equalsIgnoreCase("data.yaml")))
            .flatMap(
                name ->
                    folder
                        .read(name)
                        .flatMap(text -> YoloConfig.parse(tree.nameOf(name), text))
                        .stream())
            .toList();
    if (new HashSet<>(own.stream().map(each -> List.of(each.names(), each.splits())).toList())
                .size()
            > 1
        && !FileNames.nameOf(own.getFirst().file()).equalsIgnoreCase("data.yaml")) {
      throw folder.error(
          "has %s. Call the one to use data.yaml"
              .formatted(Examples.of(own.stream().map(YoloConfig::file).toList(), "YAML file")));
    }
    return own.isEmpty() ? above() : own.getFirst();
  }

  /** Roboflow puts it above the folders of the splits, whose paths are then of no use. */
  private YoloConfig above() {
    return Stream.of("data.yaml", "dataset.yaml")
        .flatMap(
            name ->
                YoloConfig.parse(
                    "the %s above %s".formatted(name, folder.name()),
                    new String(
                        FileHead.above(folder.prefix(), name, folder.context().storage())
                            .getBytes(ISO_8859_1),
                        UTF_8))
                    .stream())
        .map(above -> new YoloConfig(above.file(), above.names(), Map.of()))
        .findFirst()
        .orElse(YoloConfig.NONE);
  }

  /** Returns the classes that the labels of those images count, or none if nothing names them. */
  List<String> of(List<String> images, List<Blob> files, YoloConfig config) {
    Set<String> paths =
        files.stream()
            .map(file -> file.name().substring(folder.prefix().length()))
            .filter(path -> path.endsWith(CLASS_LIST))
            .collect(Collectors.toSet());
    List<String> lists =
        images.stream()
            .map(image -> parentOf(folder.targets() + image.substring(folder.images().length())))
            .distinct()
            .flatMap(labels -> nearestList(labels, paths).stream())
            .distinct()
            .toList();
    String chosen = config.file();
    List<String> names = config.names();
    for (String list : lists) {
      List<String> listed =
          folder
              .read(list)
              .orElse("")
              .lines()
              .map(String::strip)
              .filter(line -> !line.isEmpty())
              .toList();
      if (names.isEmpty()) {
        chosen = list;
        names = listed;
      } else if (config.names().isEmpty() ? !names.equals(listed) : isReordered(listed, names)) {
        throw folder.error(
            "has its classes in %s and in %s, which number them differently. Mend the one that does not fit the labels"
                .formatted(chosen, list));
      }
    }
    return names;
  }

  /** A YAML file may give the classes other names, but no name another number. */
  private static boolean isReordered(List<String> listed, List<String> names) {
    BoxClasses own = new BoxClasses(listed);
    BoxClasses theirs = new BoxClasses(names);
    Set<String> renamed = new HashSet<>(own.missingFrom(theirs));
    return !new BoxClasses(
            own.names().stream()
                .map(name -> renamed.contains(name) ? BoxClasses.GAP : name)
                .toList())
        .agreesWith(theirs);
  }

  /** Labelling tools write the list among the labels, so each split may have its own. */
  private static Optional<String> nearestList(String labels, Set<String> paths) {
    if (paths.contains(labels + CLASS_LIST)) {
      return Optional.of(labels + CLASS_LIST);
    }
    return labels.isEmpty() ? Optional.empty() : nearestList(parentOf(labels), paths);
  }

  private static String parentOf(String path) {
    return path.substring(0, path.lastIndexOf('/', path.length() - 2) + 1);
  }
}
