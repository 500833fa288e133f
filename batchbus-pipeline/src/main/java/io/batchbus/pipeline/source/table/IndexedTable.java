package io.batchbus.pipeline.source.table;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.annotation.AnnotatedFiles;
import io.batchbus.pipeline.source.annotation.TableBoxes;
import io.batchbus.pipeline.source.catalog.Annotations;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.Column;
import io.batchbus.pipeline.source.catalog.ComputedList;
import io.batchbus.pipeline.source.catalog.FileCatalog;
import io.batchbus.pipeline.source.catalog.Labels;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.MediaType;
import io.batchbus.pipeline.source.catalog.PathResolver;
import io.batchbus.pipeline.source.catalog.Segment;
import io.batchbus.pipeline.source.catalog.SourceField;
import io.batchbus.pipeline.source.catalog.SourceReport;
import io.batchbus.pipeline.source.catalog.TableFields;
import io.batchbus.pipeline.source.manifest.SegmentColumns;
import io.batchbus.source.Field;
import io.batchbus.source.Pieces;
import io.batchbus.text.Units;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.function.IntFunction;
import java.util.function.Predicate;
import java.util.stream.IntStream;

/** What the files of a table mean together: their samples, media, labels and other fields. */
public final class IndexedTable {
  final TableRows rows;
  final Optional<Labels> labels;
  final List<SourceField> fields = new ArrayList<>();

  /** The column of media, and all columns of bytes that are read with a sample. */
  final Optional<String> media;

  final List<String> parts = new ArrayList<>();
  final Optional<LinkedFiles> linked;

  final Annotations annotations;
  private final long checksum;

  /** The file of each sample's mask, if the table only names those. */
  private final Optional<List<String>> maskFiles;

  /** Fills in the context's report. */
  public IndexedTable(TableFormat format, List<TableIndex> all, ListingContext context) {
    List<TableIndex> indexes = all.stream().filter(index -> index.samples() > 0).toList();
    long skipped = all.stream().mapToLong(index -> index.skipped().length).sum();
    String noun = context.mediaType().noun();
    if (indexes.isEmpty()) {
      throw new BatchbusException(
          "%s has no %s. Check the export"
              .formatted(all.getFirst().file(), skipped == 0 ? "rows" : noun + " in any row"));
    }
    rows = new TableRows(indexes);
    TableColumns columns = new TableColumns(indexes, rows);
    Optional<String> embedded = columns.listed(TableIndex.MEDIA).stream().findFirst();
    media = embedded.or(() -> columns.listed(TableIndex.MEDIA_PATHS).stream().findFirst());
    embedded.ifPresent(parts::add);
    TableBoxes.Found boxes = TableBoxes.in(columns, columns.listed(TableIndex.UNREAD), context);
    TableFields served = TableFields.of(boxes.rest(), context);
    labels = served.labels();
    checksum = served.checksum();
    Predicate<String> namesPicture =
        name ->
            embedded.isEmpty()
                && columns.column(name) instanceof Column.Texts paths
                && MediaType.namesFile(paths.firstText().orElse(""), List.of(context.mediaType()));
    List<String> pictures =
        columns.served().stream()
            .filter(
                name ->
                    media.isPresent()
                        && !media.get().equals(name)
                        && (columns.isPart(name) || namesPicture.test(name)))
            .toList();
    Optional<String> masks = context.annotations().masksAmong(pictures, served.hasLabels());
    maskFiles =
        masks
            .filter(name -> !columns.isPart(name))
            .map(name -> locateAll(columns.column(name), indexes, context));
    annotations =
        boxes
            .annotations()
            .withMasks(masks.map(name -> maskFiles.isPresent() ? AnnotatedFiles.SECOND : name));
    annotations.describe(masks.map(name -> "the column " + name).orElse(""), context.report());
    for (String name : columns.served()) {
      boolean isField = !masks.equals(Optional.of(name));
      if (columns.isPart(name)) {
        parts.add(name);
        if (isField) {
          fields.add(SourceField.part(name, Field.Form.BYTES, columns.longest(name)));
        }
      } else if (isField && served.fields().containsKey(name)) {
        fields.add(Objects.requireNonNull(served.fields().get(name)));
      }
    }
    linked =
        embedded.isPresent()
            ? embedded
                .filter(columns::hasPaths)
                .map(name -> link(columns.paths(name), columns, indexes, context))
            : media.map(name -> link(columns.column(name), columns, indexes, context));
    linked.ifPresent(some -> boxes.requireOneRowFor(some.files().names()));
    if (maskFiles.isPresent() && asFiles().isEmpty()) {
      throw new BatchbusException(
          "the table holds bytes, and names its masks only by a path. Export it with those embedded");
    }
    describe(format, all.size(), columns, context.report());
    if (skipped > 0) {
      context.report().leaveOut("%s with no %s".formatted(Units.count(skipped, "row"), noun), "");
    }
  }

  private LinkedFiles link(
      Column paths, TableColumns columns, List<TableIndex> indexes, ListingContext context) {
    int[] samples = IntStream.range(0, paths.rows()).filter(n -> paths.text(n) != null).toArray();
    List<String> names = locate(samples, paths, indexes, context);
    // Bytes in a row are already the part that it means, so only a table of paths has segments.
    Optional<IntFunction<Segment>> segments =
        samples.length == rows.size()
            ? SegmentColumns.of(columns, names, context.mediaType())
            : Optional.empty();
    return new LinkedFiles(
        samples,
        FileCatalog.of(
            context.storage(),
            names,
            Optional.empty(),
            labels,
            fields,
            Optional.empty(),
            checksum,
            segments));
  }

  /** Returns the file that each sample names, or an empty name. */
  private List<String> locateAll(Column paths, List<TableIndex> indexes, ListingContext context) {
    int[] samples =
        IntStream.range(0, paths.rows())
            .filter(n -> !Objects.requireNonNullElse(paths.text(n), "").isBlank())
            .toArray();
    List<String> names = locate(samples, paths, indexes, context);
    return new ComputedList<>(
        paths.rows(),
        n -> Arrays.binarySearch(samples, n) < 0 ? "" : names.get(Arrays.binarySearch(samples, n)));
  }

  /** Returns the files that those samples name. Each path starts from its own file's folder. */
  private List<String> locate(
      int[] samples, Column paths, List<TableIndex> indexes, ListingContext context) {
    Optional<String> base = PathResolver.givenBase(context);
    List<String> bases =
        indexes.stream()
            .map(index -> base.orElseGet(() -> Partitions.homeOf(index.file())))
            .toList();
    // Among rows with bytes, a few paths that lead nowhere are only bad samples.
    boolean mustExist = 2L * samples.length > rows.size() && !context.isForLabels();
    List<List<String>> runs = new ArrayList<>();
    IntStream.Builder starts = IntStream.builder().add(0);
    for (int file = 0, end = 0, next = 0; file < indexes.size(); file++) {
      end += indexes.get(file).samples();
      int found = Arrays.binarySearch(samples, end);
      int from = next;
      int to = found < 0 ? -found - 1 : found;
      if (to > from && (file == bases.size() - 1 || !bases.get(file + 1).equals(bases.get(file)))) {
        List<String> cells =
            new ComputedList<>(
                to - from, n -> Objects.requireNonNull(paths.text(samples[from + n])));
        PathResolver resolver =
            new PathResolver(bases.get(file), n -> rows.describe(samples[from + n]));
        runs.add(mustExist ? resolver.locate(cells) : resolver.resolve(cells));
        starts.add(to);
        next = to;
      }
    }
    int[] runStarts = starts.build().toArray();
    return new ComputedList<>(
        samples.length,
        n -> {
          int run = Pieces.runOf(runStarts, n);
          return runs.get(run).get(n - runStarts[run]);
        });
  }

  private void describe(TableFormat format, int files, TableColumns columns, SourceReport report) {
    List<String> keys = columns.partitions.keys();
    report.layout(
        Units.count(files, format.name() + " file")
            + (keys.isEmpty() ? "" : ", partitioned by " + String.join(", ", keys)));
    String paths =
        linked
            .map(some -> ", with paths in " + Units.count(some.samples().length, "row"))
            .orElse("");
    media.ifPresent(name -> report.media("the column " + name + paths));
    leaveOut(
        columns.listed(TableIndex.UNREAD),
        "Only numbers, text, bytes and lists of numbers are read, and in Parquet no name with a dot",
        report);
    leaveOut(
        columns.listed(TableIndex.TEXT_LISTS),
        "Lists are tensors only if they hold numbers",
        report);
    leaveOut(
        columns.listed(TableIndex.LARGE),
        "A table's lists may take %s. Serve fewer files, or export fewer such columns"
            .formatted(Units.bytes(TableIndexes.MAX_LIST_BYTES)),
        report);
    for (String name : parts) {
      if (!media.equals(Optional.of(name)) && columns.hasPaths(name)) {
        report.leaveOut(
            "the files that the column \"%s\" names only by a path".formatted(name),
            "Export it with its files embedded");
      }
    }
  }

  private static void leaveOut(List<String> columns, String why, SourceReport report) {
    if (!columns.isEmpty()) {
      report.leaveOut("the columns " + String.join(", ", columns), why);
    }
  }

  /** Returns the table's catalog, if every sample is a file of its own and needs no other bytes. */
  public Optional<Catalog> asFiles() {
    return linked
        .filter(all -> all.samples().length == rows.size())
        .filter(_ -> parts.stream().allMatch(media.orElseThrow()::equals))
        .map(LinkedFiles::files)
        .map(files -> AnnotatedFiles.ofTable(files, maskFiles, annotations));
  }

  /** Returns a checksum of the fields that are no bytes. */
  public long checksum() {
    return checksum;
  }

  /** Returns the columns of bytes that are read with each sample. */
  public List<String> parts() {
    return parts;
  }
}
