package io.batchbus.pipeline.source.manifest;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.ComputedList;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.PathResolver;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.FileNames;
import io.batchbus.pipeline.storage.Locations;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.text.Printable;
import java.io.File;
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
final class FileSearch implements ManifestRows.Locator {
  private static final Pattern SPLIT = Pattern.compile("(?i)(?<![a-z])(train|test|val|dev|eval)");
  private static final int MAX_FOLDERS = 100;

  /** What stands before and after a cell in its file's path under the base. */
  private record Place(String folder, String suffix) {
    @Override
    public String toString() {
      return folder + "*" + suffix;
    }
  }

  private final String manifest;
  private final String base;
  private final ListingContext context;

  FileSearch(String manifest, ListingContext context) {
    this.manifest = Blob.shown(manifest);
    this.context = context;
    base =
        context
            .base()
            .map(folder -> Locations.absolute(folder).replaceFirst("/*$", "/"))
            .orElse(this.manifest.substring(0, this.manifest.lastIndexOf('/') + 1));
  }

  @Override
  public boolean findsAny(List<@Nullable String> cells) {
    return !Storage.isRemote(base) && !placesOf(cells).isEmpty();
  }

  @Override
  public List<String> locate(List<@Nullable String> cells, IntFunction<String> where) {
    PathResolver resolver = new PathResolver(base, where);
    List<String> typed = resolver.resolve(cells);
    if (resolver.anyExists(typed)) {
      return typed;
    }
    List<Place> places = placesOf(cells);
    if (places.isEmpty()) {
      return resolver.locate(cells);
    }
    List<Place> own =
        places.stream().filter(place -> splitOf(place.folder).equals(ownSplit())).toList();
    List<Place> likely =
        own.isEmpty()
            ? places.stream().filter(place -> splitOf(place.folder).isEmpty()).toList()
            : own;
    if (likely.size() != 1) {
      throw new BatchbusException(
          Printable.of(
              "%s names %s, which does not exist. Such files are at %s. Give their folder with --base, or write whole paths"
                  .formatted(
                      where.apply(0),
                      typed.getFirst(),
                      String.join(" and ", places.stream().map(place -> base + place).toList()))));
    }
    Place place = likely.getFirst();
    if (!context.report().media().contains(", as ")) {
      context.report().media(context.report().media() + ", as " + place);
    }
    return resolver.resolve(
        new ComputedList<>(
            cells.size(),
            row -> place.folder + Objects.requireNonNull(cells.get(row)).strip() + place.suffix));
  }

  /** Another split may use the same numbers for other files. */
  private Optional<String> ownSplit() {
    return splitOf(manifest.substring(manifest.lastIndexOf('/') + 1));
  }

  private static Optional<String> splitOf(String name) {
    Matcher split = SPLIT.matcher(name);
    return split.find() ? Optional.of(split.group().toLowerCase(Locale.ROOT)) : Optional.empty();
  }

  /** Returns the places that have most of the files that it looks for. */
  private List<Place> placesOf(List<@Nullable String> cells) {
    List<String> probes = new ArrayList<>();
    PathResolver.probesOf(cells)
        .forEach(
            cell -> probes.add(Objects.requireNonNullElse(cell, "").strip().replace('\\', '/')));
    List<String> suffixes = new ArrayList<>(List.of(""));
    for (String suffix : context.mediaType().suffixes()) {
      suffixes.addAll(List.of("." + suffix, "." + suffix.toUpperCase(Locale.ROOT)));
    }
    List<Place> places = new ArrayList<>();
    for (String folder : folders()) {
      for (String suffix : suffixes) {
        long found =
            probes.stream()
                .filter(cell -> new File(base + folder + cell + suffix).isFile())
                .count();
        if (2 * found > probes.size()) {
          places.add(new Place(folder, suffix));
        }
      }
    }
    return places;
  }

  /** Returns the base and, unless the user gave that, the folders in it. */
  private List<String> folders() {
    String[] entries = context.base().isEmpty() ? new File(base).list() : null;
    Stream<String> below =
        Stream.of(Objects.requireNonNullElse(entries, new String[0]))
            .filter(name -> !FileNames.isJunk(name) && new File(base + name).isDirectory())
            .sorted()
            .limit(MAX_FOLDERS)
            // Kaggle's archives often unpack as train/train/.
            .flatMap(name -> Stream.of(name + "/", name + "/" + name + "/"))
            .filter(folder -> new File(base + folder).isDirectory());
    return Stream.concat(Stream.of(""), below).toList();
  }
}
