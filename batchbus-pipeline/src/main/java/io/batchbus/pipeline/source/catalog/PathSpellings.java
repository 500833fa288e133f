package io.batchbus.pipeline.source.catalog;

import io.batchbus.source.BadSampleException;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.InvalidPathException;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Finds a file whose path was typed with another letter case or another form of accents. */
public final class PathSpellings {
  private final Map<Path, Map<String, List<Path>>> folders = new ConcurrentHashMap<>();

  /** Returns the path as it was typed, unless that does not exist and exactly one like it does. */
  public Path find(String name) throws BadSampleException {
    try {
      return find(Path.of(name));
    } catch (InvalidPathException e) {
      throw new BadSampleException("it is not a path", e);
    }
  }

  private Path find(Path path) {
    Path parent = path.getParent();
    if (parent == null || Files.exists(path)) {
      return path;
    }
    Path folder = find(parent);
    Path typed = folder.resolve(path.getFileName());
    List<Path> alike =
        Files.exists(typed)
            ? List.of(typed)
            : folders
                .computeIfAbsent(folder, PathSpellings::list)
                .getOrDefault(fold(typed), List.of());
    return alike.size() == 1 ? alike.getFirst() : path;
  }

  private static Map<String, List<Path>> list(Path folder) {
    try (Stream<Path> entries = Files.list(folder)) {
      return entries.collect(Collectors.groupingBy(PathSpellings::fold));
    } catch (IOException | UncheckedIOException e) {
      return Map.of();
    }
  }

  private static String fold(Path path) {
    return Labels.normalize(String.valueOf(path.getFileName())).toLowerCase(Locale.ROOT);
  }
}
