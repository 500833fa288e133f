package io.batchbus.pipeline.source.manifest;

import io.batchbus.pipeline.source.annotation.AnnotatedFiles;
import io.batchbus.pipeline.source.annotation.TableBoxes;
import io.batchbus.pipeline.source.catalog.Annotations;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.Column;
import io.batchbus.pipeline.source.catalog.ComputedList;
import io.batchbus.pipeline.source.catalog.FileCatalog;
import io.batchbus.pipeline.source.catalog.ListedSource;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.MediaType;
import io.batchbus.pipeline.source.catalog.NoSamplesException;
import io.batchbus.pipeline.source.catalog.PathResolver;
import io.batchbus.pipeline.source.catalog.Segment;
import io.batchbus.pipeline.source.catalog.SourceField;
import io.batchbus.pipeline.source.catalog.SourceFormat;
import io.batchbus.pipeline.source.catalog.SourceReport;
import io.batchbus.pipeline.source.catalog.SourceVersion;
import io.batchbus.pipeline.source.catalog.TableFields;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.FileNames;
import io.batchbus.source.Field;
import io.batchbus.text.Units;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.function.IntFunction;
import java.util.function.IntPredicate;
import java.util.function.Predicate;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** Tables with a row for each sample, and a column that names its file. */
public final class Manifest {
  private Manifest() {}

  /** Takes any files, so it must be the last format. They must have the same columns. */
  public static final class Format implements SourceFormat {
    @Override
    public Optional<ListedSource> listFiles(
        List<Blob> files, String head, SourceVersion version, ListingContext context) {
      if (context.grows() && !FileNames.suffix(files.getFirst().name()).equals("gz")) {
        List<ManifestText> texts =
            files.stream().map(file -> WholeLines.of(file, context)).toList();
        return Optional.of(new ListedSource(list(parse(texts, context), context), version));
      }
      List<ManifestVersion> versions =
          files.stream().map(file -> new ManifestVersion(file, context.storage())).toList();
      List<ManifestCells> parts =
          parse(versions.stream().map(ManifestVersion::text).toList(), context);
      versions.forEach(ManifestVersion::finishReading);
      return Optional.of(
          new ListedSource(
              list(parts, context),
              served -> versions.stream().allMatch(each -> each.isCurrent(served))));
    }
  }

  /** Returns the manifests that have rows. */
  private static List<ManifestCells> parse(List<ManifestText> texts, ListingContext context) {
    List<String> pathColumns =
        context.mediaColumn().map(ManifestCells::nameOf).map(List::of).orElse(PathResolver.COLUMNS);
    Predicate<String> namesFile = cell -> MediaType.namesFile(cell, context.mediaTypes());
    List<ManifestCells> all =
        ListingContext.forEach(texts, text -> text.parse(pathColumns, namesFile));
    if (all.stream().allMatch(part -> part.count() == 0)) {
      throw new NoSamplesException(all.getFirst().file + " has no rows. Add one for each sample");
    }
    return all.stream().filter(part -> part.count() > 0).toList();
  }

  private static Catalog list(List<ManifestCells> parts, ListingContext context) {
    List<FileSearch> searches =
        parts.stream().map(part -> new FileSearch(part.file.name(), context)).toList();
    String column = PathColumn.find(parts.getFirst(), searches.getFirst(), context);
    ManifestTable table = new ManifestTable(parts, column, context);
    List<String> files = filesOf(table, table.texts(column), searches);
    Optional<IntFunction<Segment>> segments = SegmentColumns.of(table, files, context.mediaType());
    SourceReport report = context.report();
    report.layout(
        (parts.size() == 1 ? "a manifest" : Units.count(parts.size(), "manifest"))
            + (parts.getFirst().hasHeader ? "" : " without a header"));
    report.media(
        "the files in the column "
            + column
            + searches.getFirst().pattern().map(pattern -> ", as " + pattern).orElse("")
            + (segments.isPresent() ? ", each from its offset" : ""));
    TableBoxes.Found boxes = TableBoxes.in(table, List.of(), context);
    boxes.requireOneRowFor(files);
    TableFields served = TableFields.of(boxes.rest(), context);
    List<String> pictures =
        table.names().stream()
            .filter(
                name ->
                    MediaType.namesFile(
                        table.asWritten(name).firstText().orElse(""), List.of(context.mediaType())))
            .toList();
    Optional<String> masks = context.annotations().masksAmong(pictures, served.hasLabels());
    masks.ifPresent(served.fields()::remove);
    FileCatalog catalog =
        FileCatalog.of(
            context.storage(),
            files,
            Optional.empty(),
            served.labels(),
            fieldsOf(table, served),
            Optional.empty(),
            served.checksum(),
            segments);
    Annotations annotations = boxes.annotations().withMasks(masks.map(_ -> AnnotatedFiles.SECOND));
    annotations.describe(masks.map(name -> "the column " + name).orElse(""), report);
    return AnnotatedFiles.ofTable(
        catalog, masks.map(name -> masksOf(table, name, parts, context)), annotations);
  }

  /** A row that names no mask gets an empty name. */
  private static List<String> masksOf(
      ManifestTable table, String column, List<ManifestCells> parts, ListingContext context) {
    List<@Nullable String> cells = table.texts(column);
    IntPredicate isGiven =
        row -> ColumnTypes.isGiven(Objects.requireNonNullElse(cells.get(row), "").strip());
    String any =
        cells.get(IntStream.range(0, cells.size()).filter(isGiven).findFirst().orElseThrow());
    List<FileSearch> searches =
        parts.stream().map(part -> new FileSearch(part.file.name(), context)).toList();
    List<String> found =
        filesOf(
            table,
            new ComputedList<@Nullable String>(
                cells.size(), row -> isGiven.test(row) ? cells.get(row) : any),
            searches);
    return new ComputedList<>(cells.size(), row -> isGiven.test(row) ? found.get(row) : "");
  }

  private static List<String> filesOf(
      ManifestTable table, List<@Nullable String> cells, List<FileSearch> searches) {
    int[] starts = table.starts();
    List<List<String>> parts = new ArrayList<>();
    for (FileSearch search : searches) {
      int start = starts[parts.size()];
      List<@Nullable String> own = cells.subList(start, starts[parts.size() + 1]);
      parts.add(own.isEmpty() ? List.of() : search.locate(own, row -> table.where(start + row)));
    }
    return new ComputedList<>(
        table.rows(), row -> parts.get(table.partOf(row)).get(row - starts[table.partOf(row)]));
  }

  /** The label comes first, and the path as it was typed last. */
  private static List<SourceField> fieldsOf(ManifestTable table, TableFields served) {
    List<SourceField> fields = new ArrayList<>();
    for (SourceField each : served.fields().values()) {
      Field field = each.field();
      switch (field.name()) {
        case "label" -> fields.addFirst(each);
        case "path" ->
            fields.add(new SourceField(field.withName("path_column"), each.valueWriter()));
        default -> fields.add(each);
      }
    }
    fields.add(SourceField.of("path", new Column.Texts(table.texts(table.pathColumn))));
    return fields;
  }
}
