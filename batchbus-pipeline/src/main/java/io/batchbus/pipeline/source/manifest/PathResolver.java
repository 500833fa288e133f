package io.batchbus.pipeline.source.manifest;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.PathSpellings;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.source.BadSampleException;
import io.batchbus.text.Printable;
import java.nio.file.Files;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** Turns the paths that a manifest's author typed into files or URLs. */
final class PathResolver {
  private static final Pattern WINDOWS_ROOT = Pattern.compile("([A-Za-z]:|/)/");
  private static final int PROBES = 20;

  private final String base;
  private final ManifestCells rows;
  private final PathSpellings spellings = new PathSpellings();

  /** The start of the Windows paths that stands for the base. */
  private String windowsRoot = "";

  /** The base ends in a slash. */
  PathResolver(String base, ManifestCells rows) {
    this.base = base;
    this.rows = rows;
  }

  List<String> locate(List<@Nullable String> cells) {
    List<String> names = new ArrayList<>(cells.size());
    for (String cell : cells) {
      if (cell == null || cell.isBlank()) {
        throw new BatchbusException(
            rows.where(names.size()) + " has no path. Give it one, or delete the row");
      }
      String typed = cell.strip();
      names.add(Storage.isRemote(typed) ? typed : resolve(typed.replace('\\', '/'), names.size()));
    }
    int step = Math.ceilDiv(names.size(), PROBES);
    if (IntStream.iterate(0, row -> row < names.size(), row -> row + step)
        .mapToObj(names::get)
        .noneMatch(name -> Storage.isRemote(name) || exists(name))) {
      throw new BatchbusException(
          Printable.of(
              "%s names %s, which does not exist, nor do the others. Give the folder that its paths start from with --base"
                  .formatted(rows.where(0), names.getFirst())));
    }
    return names;
  }

  /** A manifest on another machine can never name a file on this one. */
  private String resolve(String path, int row) {
    if (WINDOWS_ROOT.matcher(path).lookingAt()) {
      return base + fromWindows(path, row);
    }
    if (!Storage.isRemote(base)) {
      return path.startsWith("/") ? path : base + path.replaceFirst("^\\./", "");
    }
    int root = base.indexOf('/', base.indexOf("//") + 2);
    Deque<String> parts = new ArrayDeque<>();
    String escaped =
        base.matches("(?is)https?:.*")
            ? path.replaceAll("%(?![0-9A-Fa-f]{2})", "%25")
                .replace("#", "%23")
                .replace("[", "%5B")
                .replace("]", "%5D")
            : path;
    for (String part :
        ((path.startsWith("/") ? "" : base.substring(root)) + escaped).split("/", -1)) {
      if (part.equals("..")) {
        parts.pollLast();
      } else if (!part.isEmpty() && !part.equals(".")) {
        parts.add(part);
      }
    }
    return base.substring(0, root + 1) + String.join("/", parts);
  }

  /** The data was moved here with its manifest: find the end of the path that is still true. */
  private String fromWindows(String path, int row) {
    if (!windowsRoot.isEmpty()
        && path.regionMatches(true, 0, windowsRoot, 0, windowsRoot.length())) {
      return path.substring(windowsRoot.length());
    }
    for (int slash = path.indexOf('/', 1); slash >= 0; slash = path.indexOf('/', slash + 1)) {
      if (!Storage.isRemote(base) && exists(base + path.substring(slash + 1))) {
        windowsRoot = path.substring(0, slash + 1);
        return path.substring(slash + 1);
      }
    }
    throw new BatchbusException(
        Printable.of(
            "%s has the Windows path %s, and no end of it is under %s. Make it relative, or pass --base"
                .formatted(rows.where(row), path, base)));
  }

  private boolean exists(String name) {
    try {
      return Files.exists(spellings.find(name));
    } catch (BadSampleException e) {
      return false;
    }
  }
}
