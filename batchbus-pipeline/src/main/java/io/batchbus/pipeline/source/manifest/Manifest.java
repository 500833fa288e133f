package io.batchbus.pipeline.source.manifest;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.FileCatalog;
import io.batchbus.pipeline.source.catalog.ListedSource;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.SourceFormat;
import io.batchbus.pipeline.source.catalog.SourceVersion;
import io.batchbus.pipeline.storage.Blob;
import java.util.List;
import java.util.Optional;

/** Tables with a row for each sample, and a column that names its file. */
public final class Manifest {
  private Manifest() {}

  /** Takes any files, so it must be the last format. */
  public static final class Format implements SourceFormat {
    @Override
    public Optional<ListedSource> listFiles(
        List<Blob> files, String head, SourceVersion version, ListingContext context) {
      String first = Blob.shown(files.getFirst().name());
      if (context.mediaTypes().stream().anyMatch(type -> type.isFile(first))) {
        throw new BatchbusException(
            files.getFirst() + " is a single sample. Name its folder, or a manifest that lists it");
      }
      return Optional.of(read(files, context.mediaColumn(), context));
    }
  }

  /**
   * Lists manifests with the same columns as one source. The relative paths in each start from the
   * context's base, or else from its own folder.
   *
   * @param pathColumn if it is empty, the column is looked for
   */
  public static ListedSource read(
      List<Blob> files, Optional<String> pathColumn, ListingContext context) {
    List<ManifestVersion> versions =
        files.stream().map(file -> new ManifestVersion(file, context.storage())).toList();
    ManifestRows rows =
        ManifestRows.read(
            versions.stream()
                .map(ManifestVersion::text)
                .map(text -> new ManifestRows.Input(text, new FileSearch(text.name(), context)))
                .toList(),
            pathColumn,
            context);
    versions.forEach(ManifestVersion::finishReading);
    FileCatalog catalog =
        FileCatalog.of(
            context.storage(),
            rows.files(),
            Optional.empty(),
            rows.labels(),
            rows.fields(),
            Optional.empty(),
            rows.checksum());
    return new ListedSource(
        catalog.withSegments(rows.segments()),
        served -> versions.stream().allMatch(version -> version.isCurrent(served)));
  }
}
