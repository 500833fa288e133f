package io.batchbus.pipeline.source.catalog;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.storage.Locations;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.source.BadSampleException;
import io.batchbus.text.Printable;
import java.nio.file.Files;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.NavigableMap;
import java.util.Objects;
import java.util.Optional;
import java.util.TreeMap;
import java.util.function.IntFunction;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** Turns the paths that a table's author typed into files or URLs. */
public final class PathResolver {
  /** The usual names of a column of paths, the likeliest first. */
  public static final List<String> COLUMNS =
      List.of(
          ("path image_path img_path file_path filepath file_name filename file image img image_url"
                  + " audio audio_path audio_filepath video video_path url")
              .split(" ", -1));

  private static final Pattern WINDOWS_ROOT = Pattern.compile("([A-Za-z]:|/)/");
  private static final Pattern LONE_PERCENT = Pattern.compile("%(?![0-9A-Fa-f]{2})");
  private static final int PROBES = 20;

  private final String base;
  private final boolean isRemote;
  private final boolean isWeb;
  private final IntFunction<String> where;
  private final PathSpellings spellings = new PathSpellings();

  /**
   * Takes the folder that relative paths start from.
   *
   * @param base ends in a slash
   * @param where names a row for a person
   */
  public PathResolver(String base, IntFunction<String> where) {
    this.base = base;
    this.where = where;
    isRemote = Storage.isRemote(base);
    isWeb = base.matches("(?is)https?:.*");
  }

  /** Returns the folder that the user gave as the base, with a slash at its end. */
  public static Optional<String> givenBase(ListingContext context) {
    return context.base().map(folder -> Locations.absolute(folder).replaceFirst("/*$", "/"));
  }

  /** Returns whether a column's name says that its files are a model's targets, as masks are. */
  public static boolean holdsTargets(String column) {
    return column.matches("(?i).*(mask|seg|label|target|depth|annot).*");
  }

  /** As {@link #resolve}, but fails if the files are not there. */
  public List<String> locate(List<? extends @Nullable String> cells) {
    List<String> names = resolve(cells);
    if (!anyExists(names)) {
      throw notFound(names);
    }
    return names;
  }

  public BatchbusException notFound(List<String> names) {
    return new BatchbusException(
        Printable.of(
            "%s names %s, which does not exist, nor do the others. Give the folder that its paths start from with --base"
                .formatted(where.apply(0), names.getFirst())));
  }

  /** Returns a view of the cells, which takes no memory of its own. Each cell must have a path. */
  public List<String> resolve(List<? extends @Nullable String> cells) {
    // The start of the Windows paths that stands for the base, from each row on where it changes.
    NavigableMap<Integer, String> windowsRoots = new TreeMap<>();
    String root = "";
    for (int row = 0; row < cells.size(); row++) {
      String path = Objects.requireNonNullElse(cells.get(row), "").strip().replace('\\', '/');
      if (path.isEmpty()) {
        throw new BatchbusException(
            where.apply(row) + " has no path. Give it one, or delete the row");
      }
      if (WINDOWS_ROOT.matcher(path).lookingAt()
          && !Storage.isRemote(path)
          && (root.isEmpty() || !path.regionMatches(true, 0, root, 0, root.length()))) {
        root = windowsRootOf(path, row);
        windowsRoots.put(row, root);
      }
    }
    return new ComputedList<>(
        cells.size(),
        row -> {
          String typed = Objects.requireNonNull(cells.get(row)).strip();
          if (Storage.isRemote(typed)) {
            return typed;
          }
          String path = typed.replace('\\', '/');
          return !windowsRoots.isEmpty() && WINDOWS_ROOT.matcher(path).lookingAt()
              ? base + path.substring(windowsRoots.floorEntry(row).getValue().length())
              : underBase(path);
        });
  }

  /** Looks for a few of the files. Remote ones are taken to exist. */
  public boolean anyExists(List<String> names) {
    return probesOf(names).stream().anyMatch(name -> Storage.isRemote(name) || exists(name));
  }

  /** Returns a few rows, from all over the list. */
  public static <T extends @Nullable Object> List<T> probesOf(List<T> rows) {
    int step = Math.ceilDiv(rows.size(), PROBES);
    return IntStream.iterate(0, row -> row < rows.size(), row -> row + step)
        .mapToObj(rows::get)
        .toList();
  }

  /** A table on another machine can never name a file on this one. */
  private String underBase(String path) {
    if (!isRemote) {
      return path.startsWith("/") ? path : base + path.substring(path.startsWith("./") ? 2 : 0);
    }
    int root = base.indexOf('/', base.indexOf("//") + 2);
    Deque<String> parts = new ArrayDeque<>();
    String escaped =
        isWeb
            ? LONE_PERCENT
                .matcher(path)
                .replaceAll("%25")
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

  /** The data was moved here with its table: find the end of the path that is still true. */
  private String windowsRootOf(String path, int row) {
    for (int slash = path.indexOf('/', 1); slash >= 0; slash = path.indexOf('/', slash + 1)) {
      if (!isRemote && exists(base + path.substring(slash + 1))) {
        return path.substring(0, slash + 1);
      }
    }
    throw new BatchbusException(
        Printable.of(
            "%s has the Windows path %s, and no end of it is under %s. Make it relative, or pass --base"
                .formatted(where.apply(row), path, base)));
  }

  private boolean exists(String name) {
    try {
      return Files.exists(spellings.find(name));
    } catch (BadSampleException e) {
      return false;
    }
  }
}
