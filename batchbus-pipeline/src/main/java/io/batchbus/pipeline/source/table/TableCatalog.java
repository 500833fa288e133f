package io.batchbus.pipeline.source.table;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.Column;
import io.batchbus.pipeline.source.catalog.ColumnTable;
import io.batchbus.pipeline.source.catalog.Labels;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.SourceField;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Field;
import io.batchbus.source.Pieces;
import io.batchbus.source.StoredSample;
import io.batchbus.text.Printable;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.function.IntToLongFunction;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The samples of a table, with their labels and fields. A subclass reads their bytes.
 *
 * <p>Samples are in the order of their rows, but not every row need be a sample. So a subclass asks
 * for {@link #rowOf} each sample, reads the {@link #parts} of that row, and passes them through
 * {@link #stored}.
 */
public abstract class TableCatalog implements Catalog {
  private static final List<String> LABEL_COLUMNS =
      List.of("label", "labels", "fine_label", "class", "cls", "category", "target");

  /** Opens a file for indexing. */
  public interface Opener {
    TableFile open(Blob file) throws IOException;
  }

  private final List<RowGroup> groups = new ArrayList<>();
  private final int[] starts;
  private final List<String> media;
  private final List<String> parts = new ArrayList<>();
  private final List<SourceField> sourceFields = new ArrayList<>();
  private Optional<Labels> labels = Optional.empty();

  protected TableCatalog(
      TableFormat format, Opener opener, List<Blob> files, ListingContext context) {
    List<ColumnTable> indexes =
        ListingContext.forEach(files, blob -> indexOf(format, opener, blob, context));
    ColumnTable first = indexes.getFirst();
    IntStream.Builder ends = IntStream.builder().add(0);
    int size = 0;
    for (int number = 0; number < files.size(); number++) {
      ColumnTable index = indexes.get(number);
      if (!index.columns().keySet().equals(first.columns().keySet())
          || !index.get("media").equals(first.get("media"))
          || first.texts("columns").stream()
              .map(name -> TableIndex.CLASSES + name)
              .anyMatch(name -> !index.get(name).equals(first.get(name)))) {
        throw new BatchbusException(
            "%s has other columns or classes than %s. Serve them apart"
                .formatted(files.get(number), files.getFirst()));
      }
      long[] rows = index.integers("rows");
      for (int group = 0, row = 0; group < rows.length; row += (int) rows[group++]) {
        groups.add(
            new RowGroup(
                files.get(number), row, (int) rows[group], index.integers("bytes")[group]));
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

  private static ColumnTable indexOf(
      TableFormat format, Opener opener, Blob blob, ListingContext context) {
    String variant =
        format.name().toLowerCase(Locale.ROOT)
            + " "
            + context.mediaType()
            + " "
            + context.mediaColumn().orElse("");
    TableFormat.Reading<ColumnTable> index =
        () -> {
          try (TableFile file = opener.open(blob)) {
            return TableIndex.of(file, blob, context);
          }
        };
    return context.indexOf(blob, variant, () -> format.read(blob, index));
  }

  private void addFields(List<ColumnTable> indexes, ListingContext context) {
    ColumnTable first = indexes.getFirst();
    List<String> names = first.texts("columns");
    Stream<String> withClasses =
        names.stream().filter(name -> first.get(TableIndex.CLASSES + name).rows() > 0);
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
      if (first.columns().containsKey(TableIndex.LONGEST + name)) {
        parts.add(name);
        LongStream longest =
            indexes.stream().mapToLong(index -> index.integers(TableIndex.LONGEST + name)[0]);
        sourceFields.add(SourceField.part(name, Field.Form.BYTES, longest.max().orElse(0)));
        continue;
      }
      Column column =
          Column.concat(
              indexes.stream().map(index -> index.get(TableIndex.VALUES + name)).toList());
      boolean isLabel = Optional.of(name).equals(label);
      if (isLabel && !(column instanceof Column.Doubles numbers && numbers.hasFractions())) {
        labels =
            Optional.of(
                labelsOf(column, first.texts(TableIndex.CLASSES + name), context.classes()));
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

  protected final Blob fileOf(int sample) {
    return groups.get(Pieces.runOf(starts, sample)).file();
  }

  /** Returns the number of a sample's row in its file. */
  protected final long rowOf(int sample) {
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

  /** Returns the row groups that hold a sample, in the order of their samples. */
  protected final List<RowGroup> groups() {
    return groups;
  }

  /** Returns the first sample of each of the {@link #groups}, and then the number of samples. */
  protected final int[] groupStarts() {
    return starts;
  }

  /** Returns the columns of bytes that are read with each sample. There may be none. */
  protected final List<String> parts() {
    return parts;
  }

  /** Makes a sample of its row's parts, without those that are null. It may read a file. */
  protected final StoredSample stored(int sample, Map<String, MemorySegment> ofRow) {
    return new StoredSample(ofRow, fileOf(sample).version());
  }
}
