package io.batchbus.pipeline.source.manifest;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.ComputedList;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.PathResolver;
import io.batchbus.pipeline.storage.FileNames;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.text.Printable;
import java.io.File;
import java.nio.file.NoSuchFileException;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Objects;
import java.util.Optional;
import java.util.function.IntFunction;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Finds a manifest's files where its cells leave out their folder, their suffix or both. Common
 * Voice keeps them in clips/, LJSpeech in wavs/, and Kaggle's tables have only ids.
 */
final class FileSearch {
  private static final Pattern SPLIT = Pattern.compile("(?i)(?<![a-z])(train|test|val|dev|eval)");
  private static final int MAX_FOLDERS = 100;

  /** What stands before and after a cell in its file's path under the base. */
  private record Place(String folder, String suffix, boolean hasMost) {
    @Override
    public String toString() {
      return folder + "*" + suffix;
    }
  }

  private final String manifest;
  private final String base;
  private final ListingContext context;
  private Optional<Place> found = Optional.empty();

  FileSearch(String manifest, ListingContext context) {
    this.manifest = manifest;
    this.context = context;
    base = PathResolver.givenBase(context).orElse(FileNames.folderOf(manifest));
  }

  /** Returns whether those cells name files, though they do not look like it. */
  boolean findsAny(List<@Nullable String> cells) {
    return placesOf(cells, folders()).stream().anyMatch(Place::hasMost);
  }

  /** Returns where {@link #locate} found the files, as in clips/*.mp3, if it had to look. */
  Optional<String> pattern() {
    return found.map(Place::toString);
  }

  /** Returns the path or URL of each cell's file. The function names a row for a person. */
  List<String> locate(List<@Nullable String> cells, IntFunction<String> where) {
    if (context.isForLabels()) {
      return new ComputedList<>(cells.size(), row -> String.valueOf(cells.get(row)));
    }
    PathResolver resolver = new PathResolver(base, where);
    List<String> typed = resolver.resolve(cells);
    boolean areThere =
        Storage.isInArchive(base)
            ? PathResolver.probesOf(typed).stream()
                .anyMatch(name -> !Storage.isInArchive(name) || isFile(name))
            : resolver.anyExists(typed);
    if (areThere) {
      return typed;
    }
    List<Place> places = placesOf(cells, folders());
    if (places.isEmpty()) {
      List<Place> below = context.base().isPresent() ? placesOf(cells, allFolders()) : List.of();
      throw below.isEmpty() ? resolver.notFound(typed) : elsewhere(where, typed, below);
    }
    List<Place> own =
        places.stream().filter(place -> splitOf(place.folder).equals(ownSplit())).toList();
    List<Place> likely =
        own.isEmpty()
            ? places.stream().filter(place -> splitOf(place.folder).isEmpty()).toList()
            : own;
    if (likely.size() != 1 || !likely.getFirst().hasMost) {
      throw elsewhere(where, typed, places);
    }
    Place place = likely.getFirst();
    found = Optional.of(place);
    return resolver.resolve(
        new ComputedList<>(
            cells.size(),
            row -> place.folder + Objects.requireNonNull(cells.get(row)).strip() + place.suffix));
  }

  private BatchbusException elsewhere(
      IntFunction<String> where, List<String> typed, List<Place> places) {
    return new BatchbusException(
        Printable.of(
            "%s names %s, which does not exist. Such files are at %s. Give their folder with --base, or write whole paths"
                .formatted(
                    where.apply(0),
                    typed.getFirst(),
                    String.join(" and ", places.stream().map(place -> base + place).toList()))));
  }

  /** Another split may use the same numbers for other files. */
  private Optional<String> ownSplit() {
    return splitOf(FileNames.nameOf(manifest));
  }

  private static Optional<String> splitOf(String name) {
    Matcher split = SPLIT.matcher(name);
    return split.find() ? Optional.of(split.group().toLowerCase(Locale.ROOT)) : Optional.empty();
  }

  /**
   * Returns the places that have some of the files. Over a network, looking would take too long.
   */
  private List<Place> placesOf(List<@Nullable String> cells, List<String> folders) {
    if (Storage.isRemote(base) && !Storage.isInArchive(base)) {
      return List.of();
    }
    List<String> probes = new ArrayList<>();
    PathResolver.probesOf(cells)
        .forEach(
            cell -> probes.add(Objects.requireNonNullElse(cell, "").strip().replace('\\', '/')));
    List<String> suffixes = new ArrayList<>(List.of(""));
    for (String suffix : context.mediaType().suffixes()) {
      suffixes.addAll(List.of("." + suffix, "." + suffix.toUpperCase(Locale.ROOT)));
    }
    List<Place> places = new ArrayList<>();
    for (String folder : folders) {
      for (String suffix : suffixes) {
        long count = probes.stream().filter(cell -> isFile(base + folder + cell + suffix)).count();
        if (count > 0) {
          places.add(new Place(folder, suffix, 2 * count > probes.size()));
        }
      }
    }
    return places;
  }

  private boolean isFile(String name) {
    try {
      return Storage.isInArchive(name)
          ? context.storage().stat(name).size() >= 0
          : new File(name).isFile();
    } catch (NoSuchFileException e) {
      return false;
    }
  }

  /** Returns the base and, unless the user gave that, the folders in it. */
  private List<String> folders() {
    return context.base().isPresent() ? List.of("") : allFolders();
  }

  private List<String> allFolders() {
    Stream<String> below =
        subfolders()
            .filter(name -> !FileNames.isJunk(name))
            .sorted()
            .limit(MAX_FOLDERS)
            // Kaggle's archives often unpack as train/train/.
            .flatMap(name -> Stream.of(name + "/", name + "/" + name + "/"));
    return Stream.concat(Stream.of(""), below).toList();
  }

  private Stream<String> subfolders() {
    if (Storage.isInArchive(base)) {
      return context.storage().list(base, Integer.MAX_VALUE).stream()
          .map(file -> file.name().substring(base.length()))
          .filter(path -> path.contains("/"))
          .map(path -> path.substring(0, path.indexOf('/')))
          .distinct();
    }
    return Stream.of(Objects.requireNonNullElse(new File(base).list(), new String[0]))
        .filter(name -> new File(base + name).isDirectory());
  }
}
