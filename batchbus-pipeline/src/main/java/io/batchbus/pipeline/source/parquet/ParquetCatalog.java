package io.batchbus.pipeline.source.parquet;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.Column;
import io.batchbus.pipeline.source.catalog.ColumnTable;
import io.batchbus.pipeline.source.catalog.DamagedFileException;
import io.batchbus.pipeline.source.catalog.Labels;
import io.batchbus.pipeline.source.catalog.ListedSource;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.SourceField;
import io.batchbus.pipeline.source.catalog.SourceFormat;
import io.batchbus.pipeline.source.catalog.SourceVersion;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.FileNames;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Field;
import io.batchbus.source.Pieces;
import io.batchbus.source.StoredSample;
import io.batchbus.text.Printable;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.ServiceLoader;
import java.util.function.Consumer;
import java.util.function.IntToLongFunction;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Parquet files, as Hugging Face exports them. A piece is a row group. */
public final class ParquetCatalog implements Catalog.ByPiece {
  private static final List<String> LABEL_COLUMNS =
      List.of("label", "labels", "fine_label", "class", "cls", "category", "target");

  private record RowGroupLocation(Blob file, long firstRow, long bytes) {}

  private interface FileTask<T> {
    T from(ParquetReader.File file) throws IOException;
  }

  private final ParquetReader parquet =
      ServiceLoader.load(ParquetReader.class)
          .findFirst()
          .orElseThrow(
              () ->
                  new BatchbusException(
                      "Parquet needs the module io.batchbus:batchbus-parquet. Add it to the class path"));
  private final Storage storage;
  private final List<RowGroupLocation> groups = new ArrayList<>();
  private final int[] starts;
  private final List<String> media;
  private final List<String> parts = new ArrayList<>();
  private final List<SourceField> sourceFields = new ArrayList<>();
  private Optional<Labels> labels = Optional.empty();

  /** Recognises the files by their first bytes or their suffix. */
  public static final class Format implements SourceFormat {
    @Override
    public boolean isShard(String name) {
      return FileNames.suffix(name).equals("parquet");
    }

    @Override
    public Optional<ListedSource> listFiles(
        List<Blob> files, String head, SourceVersion version, ListingContext context) {
      return head.startsWith("PAR1") || isShard(Blob.shown(files.getFirst().name()))
          ? Optional.of(new ListedSource(new ParquetCatalog(files, context), version))
          : Optional.empty();
    }
  }

  private ParquetCatalog(List<Blob> files, ListingContext context) {
    storage = context.storage();
    List<ColumnTable> indexes = ListingContext.forEach(files, blob -> indexOf(blob, context));
    ColumnTable first = indexes.getFirst();
    IntStream.Builder ends = IntStream.builder().add(0);
    int size = 0;
    for (int number = 0; number < files.size(); number++) {
      ColumnTable index = indexes.get(number);
      if (!index.columns().keySet().equals(first.columns().keySet())
          || !index.get("media").equals(first.get("media"))
          || first.texts("columns").stream()
              .map(name -> ParquetIndex.CLASSES + name)
              .anyMatch(name -> !index.get(name).equals(first.get(name)))) {
        throw new BatchbusException(
            "%s has other columns or classes than %s. Serve them apart"
                .formatted(files.get(number), files.getFirst()));
      }
      long[] rows = index.integers("rows");
      for (int group = 0, row = 0; group < rows.length; row += (int) rows[group++]) {
        groups.add(new RowGroupLocation(files.get(number), row, index.integers("bytes")[group]));
        size = Math.addExact(size, (int) rows[group]);
        ends.add(size);
      }
    }
    if (size == 0) {
      throw new BatchbusException(files.getFirst() + " has no rows. Check the export");
    }
    starts = ends.build().toArray();
    media = first.texts("media");
    parts.addAll(media);
    addFields(indexes, context);
  }

  private ColumnTable indexOf(Blob blob, ListingContext context) {
    String variant = "parquet " + context.mediaType() + " " + context.mediaColumn().orElse("");
    return context.indexOf(
        blob, variant, () -> read(blob, file -> ParquetIndex.of(file, blob, context)));
  }

  private void addFields(List<ColumnTable> indexes, ListingContext context) {
    ColumnTable first = indexes.getFirst();
    List<String> names = first.texts("columns");
    Stream<String> withClasses =
        names.stream().filter(name -> first.get(ParquetIndex.CLASSES + name).rows() > 0);
    Stream<String> likely =
        Stream.concat(LABEL_COLUMNS.stream().filter(names::contains), withClasses);
    Optional<String> label = context.labelColumn().or(likely::findFirst);
    if (label.isPresent() && !names.contains(label.get())) {
      throw new BatchbusException(
          Printable.of(
              "the files have no column \"%s\". They have: %s"
                  .formatted(label.get(), String.join(", ", names))));
    }
    for (String name : names) {
      if (first.columns().containsKey(ParquetIndex.LONGEST + name)) {
        parts.add(name);
        LongStream longest =
            indexes.stream().mapToLong(index -> index.integers(ParquetIndex.LONGEST + name)[0]);
        sourceFields.add(SourceField.part(name, Field.Form.BYTES, longest.max().orElse(0)));
        continue;
      }
      Column column =
          Column.concat(
              indexes.stream().map(index -> index.get(ParquetIndex.VALUES + name)).toList());
      boolean isLabel = Optional.of(name).equals(label);
      if (isLabel && !(column instanceof Column.Doubles numbers && numbers.hasFractions())) {
        labels =
            Optional.of(
                labelsOf(column, first.texts(ParquetIndex.CLASSES + name), context.classes()));
      } else {
        sourceFields.add(SourceField.of(isLabel ? "label" : SourceField.freeName(name), column));
      }
    }
    if (first.get("unread").rows() > 0) {
      context.warn(
          Printable.of(
              "left out the columns %s: only numbers, text and bytes are read"
                  .formatted(String.join(", ", first.texts("unread")))));
    }
  }

  private Labels labelsOf(Column column, List<String> names, Optional<List<String>> pinned) {
    if (!(column instanceof Column.Longs(long[] values)) || names.isEmpty()) {
      return Labels.of(column, pinned, this::describe);
    }
    if (pinned.isEmpty()) {
      return new Labels(sample -> values[sample], names);
    }
    List<@Nullable String> named = new ArrayList<>();
    LongStream.of(values)
        .forEach(
            value -> named.add(value >= 0 && value < names.size() ? names.get((int) value) : null));
    return Labels.of(new Column.Texts(named), pinned, this::describe);
  }

  private <T> T read(Blob blob, FileTask<T> reading) {
    try (ParquetReader.File file = parquet.open(storage, blob)) {
      return reading.from(file);
    } catch (IOException | RuntimeException e) {
      for (Throwable cause = e; cause != null; cause = cause.getCause()) {
        if (cause instanceof BatchbusException known) {
          throw known;
        }
      }
      throw new DamagedFileException(
          "%s cannot be read as Parquet: %s. Copy or export it again"
              .formatted(
                  blob, Printable.of(Objects.requireNonNullElse(e.getMessage(), e.toString()))),
          e);
    }
  }

  @Override
  public int size() {
    return starts[groups.size()];
  }

  @Override
  public String identity() {
    IntToLongFunction label = labels.map(Labels::values).orElse(_ -> 0);
    return Catalog.identityOf(
        size(), n -> label.applyAsLong(n) + " " + rowOf(n) + " " + fileOf(n).size());
  }

  @Override
  public Optional<Labels> labels() {
    return labels;
  }

  @Override
  public List<SourceField> sourceFields() {
    return sourceFields;
  }

  @Override
  public boolean hasMedia() {
    return !media.isEmpty();
  }

  @Override
  public String mediaPart(StoredSample sample) throws BadSampleException {
    if (!sample.parts().containsKey(media.getFirst())) {
      throw new BadSampleException(
          "the row has no bytes, at most a path. Export it with its files embedded");
    }
    return media.getFirst();
  }

  @Override
  public boolean isRemote() {
    return groups.stream().anyMatch(group -> Storage.isRemote(group.file().name()));
  }

  private Blob fileOf(int sample) {
    return groups.get(Pieces.runOf(starts, sample)).file();
  }

  private long rowOf(int sample) {
    int group = Pieces.runOf(starts, sample);
    return groups.get(group).firstRow() + sample - starts[group];
  }

  @Override
  public String describe(int sample) {
    return "row %d of %s".formatted(rowOf(sample), fileOf(sample));
  }

  @Override
  public String key(int sample) {
    return Blob.lasting(fileOf(sample).name()) + "#" + rowOf(sample);
  }

  @Override
  public Optional<String> version(int sample) throws BadSampleException {
    Blob blob = fileOf(sample);
    blob.requireUnchanged();
    return Optional.of(blob.version());
  }

  @Override
  public int[] pieceStarts() {
    return starts;
  }

  @Override
  public long pieceBytes(int piece) {
    return groups.get(piece).bytes();
  }

  @Override
  public List<StoredSample> readPiece(int piece) {
    RowGroupLocation group = groups.get(piece);
    List<StoredSample> samples =
        Stream.generate(() -> new StoredSample(new HashMap<>(), group.file().version()))
            .limit(starts[piece + 1] - starts[piece])
            .toList();
    Iterator<StoredSample> next = samples.iterator();
    Consumer<List<@Nullable Object>> add =
        row -> {
          StoredSample sample = next.next();
          for (int i = 0; i < parts.size(); i++) {
            if (row.get(i) instanceof byte[] bytes) {
              sample.parts().put(parts.get(i), MemorySegment.ofArray(bytes));
            }
          }
        };
    FileTask<List<StoredSample>> fill =
        file -> {
          file.read(parts, group.firstRow(), samples.size(), add);
          return samples;
        };
    return parts.isEmpty() ? samples : read(group.file(), fill);
  }
}
