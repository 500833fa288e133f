package io.batchbus.pipeline.source.manifest;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.MediaType;
import io.batchbus.pipeline.source.catalog.PathResolver;
import io.batchbus.text.Printable;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Predicate;

/** Finds the column of a manifest that names the samples' files. */
final class PathColumn {
  private PathColumn() {}

  static String find(ManifestCells rows, FileSearch search, ListingContext context) {
    Optional<String> chosen = context.mediaColumn().map(ManifestCells::nameOf);
    MediaType type = context.mediaType();
    Predicate<String> holdsIds =
        name -> search.findsAny(Objects.requireNonNull(rows.columns.get(name)));
    List<String> names = List.copyOf(rows.columns.keySet());
    if (chosen.isPresent() && names.contains(chosen.get())) {
      return chosen.get();
    }
    Predicate<String> hasMedia =
        name ->
            Objects.requireNonNull(rows.columns.get(name)).stream()
                .filter(ColumnTypes::isGiven)
                .limit(1)
                .anyMatch(cell -> MediaType.namesFile(cell, List.of(type)));
    List<String> usual = PathResolver.COLUMNS.stream().filter(names::contains).toList();
    Optional<String> found =
        chosen.isPresent()
            ? Optional.empty()
            : usual.stream()
                .filter(hasMedia)
                .findFirst()
                .or(() -> onlyOne(names.stream().filter(hasMedia).toList(), rows))
                .or(() -> usual.stream().findFirst())
                .or(
                    () ->
                        onlyOne(
                            names.stream().filter(PathColumn::mayBeIds).filter(holdsIds).toList(),
                            rows));
    if (found.isEmpty() && chosen.isEmpty() && context.isForLabels()) {
      found = names.stream().filter(PathColumn::mayBeIds).findFirst();
    }
    if (found.isEmpty()
        && chosen.isEmpty()
        && rows.count() == 1
        && (!rows.lists.isEmpty() || names.stream().anyMatch(type::isFile))) {
      throw new BatchbusException(
          rows.file
              + " is one JSON object, and not COCO's with images and annotations. Write one for each sample, as in {\"path\": \"a.jpg\", \"label\": 0}");
    }
    return found.orElseThrow(
        () ->
            new BatchbusException(
                Printable.of(
                    "%s has no column %s. It has: %s. Name one with --media-column, and the files' folder with --base"
                        .formatted(
                            rows.file,
                            chosen
                                .map(name -> '"' + name + '"')
                                .orElse("that names %s files".formatted(type)),
                            String.join(", ", names)))));
  }

  /** Labels may be numbers too, and files may be named by such numbers. */
  static boolean mayBeIds(String name) {
    return name.matches(".*(id|name|key|code|image|img|file|path|audio|clip|video).*")
        && !name.matches(".*(label|class|categor|target|width).*");
  }

  private static Optional<String> onlyOne(List<String> names, ManifestCells rows) {
    List<String> inputs =
        names.stream()
            .filter(name -> names.size() == 1 || !PathResolver.holdsTargets(name))
            .toList();
    if (inputs.size() != 1 && !names.isEmpty()) {
      throw new BatchbusException(
          Printable.of(
              "%s names files in the columns %s. Name the one to decode with --media-column"
                  .formatted(rows.file, String.join(" and ", names))));
    }
    return inputs.stream().findFirst();
  }
}
