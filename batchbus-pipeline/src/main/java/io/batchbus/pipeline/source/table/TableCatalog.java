package io.batchbus.pipeline.source.table;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.pipeline.source.catalog.Annotations;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.FileCatalog;
import io.batchbus.pipeline.source.catalog.Labels;
import io.batchbus.pipeline.source.catalog.Segment;
import io.batchbus.pipeline.source.catalog.SourceField;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.StoredSample;
import java.lang.foreign.MemorySegment;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.IntToLongFunction;

/**
 * The samples of a table, with their labels and fields. A subclass reads their bytes.
 *
 * <p>Samples are in the order of their rows, but not every row need be a sample. So a subclass asks
 * for {@link #rowOf} each sample, reads the {@link #parts} of that row, and passes them through
 * {@link #stored}.
 */
public abstract class TableCatalog implements Catalog {
  /** The part that says why a sample's file could not be read. It must not fail its whole piece. */
  private static final String FAILURE = "\0failure";

  private final IndexedTable table;
  private final TableRows rows;

  protected TableCatalog(IndexedTable table) {
    this.table = table;
    rows = table.rows;
  }

  @Override
  public int size() {
    return rows.size();
  }

  @Override
  public String identity() {
    IntToLongFunction label = table.labels.map(Labels::values).orElse(_ -> 0);
    return Catalog.identityOf(
        size(), n -> label.applyAsLong(n) + " " + rowOf(n) + " " + fileOf(n).size());
  }

  @Override
  public Optional<Labels> labels() {
    return table.labels;
  }

  @Override
  public List<SourceField> sourceFields() {
    return table.fields;
  }

  @Override
  public Annotations annotations() {
    return table.annotations;
  }

  @Override
  public boolean hasMedia() {
    return table.media.isPresent();
  }

  @Override
  public String mediaPart(StoredSample sample) throws BadSampleException {
    String media = table.media.orElseThrow();
    if (!sample.parts().containsKey(media)) {
      MemorySegment failure = sample.parts().get(FAILURE);
      throw new BadSampleException(
          failure == null ? "the row has no bytes" : new String(failure.toArray(JAVA_BYTE), UTF_8));
    }
    return media;
  }

  @Override
  public boolean isRemote() {
    return groups().stream().anyMatch(group -> Storage.isRemote(group.file().name()))
        || table.linked.map(linked -> linked.files().isRemote()).orElse(false);
  }

  protected final Blob fileOf(int sample) {
    return rows.fileOf(sample);
  }

  /** Returns the number of a sample's row in its file. */
  protected final long rowOf(int sample) {
    return rows.rowOf(sample);
  }

  @Override
  public Optional<Segment> segment(int sample) {
    return linkOf(sample) < 0
        ? Optional.empty()
        : table.linked.orElseThrow().files().segment(linkOf(sample));
  }

  @Override
  public String describe(int sample) {
    return rows.describe(sample);
  }

  @Override
  public String key(int sample) {
    return Blob.lasting(fileOf(sample).name()) + "#" + rowOf(sample);
  }

  @Override
  public Optional<String> version(int sample) throws BadSampleException {
    fileOf(sample).requireUnchanged();
    return versionOf(sample, FileCatalog::version);
  }

  @Override
  public String askForVersion(int sample) throws BadSampleException {
    return versionOf(sample, (files, n) -> Optional.of(files.askForVersion(n))).orElseThrow();
  }

  private interface VersionCall {
    Optional<String> on(FileCatalog files, int number) throws BadSampleException;
  }

  /** The version of a row with a path covers both the table's file and the one that it names. */
  private Optional<String> versionOf(int sample, VersionCall call) throws BadSampleException {
    String own = fileOf(sample).version();
    int number = linkOf(sample);
    if (number < 0) {
      return Optional.of(own);
    }
    LinkedFiles linked = table.linked.orElseThrow();
    try {
      return call.on(linked.files(), number).map(file -> own + linked.versionOf(number, file));
    } catch (BadSampleException e) {
      throw linked.explain(number, e);
    }
  }

  private int linkOf(int sample) {
    return table.linked.map(linked -> linked.numberOf(sample)).orElse(-1);
  }

  /** Returns the row groups that hold a sample, in the order of their samples. */
  protected final List<RowGroup> groups() {
    return rows.groups;
  }

  /** Returns the first sample of each of the {@link #groups}, and then the number of samples. */
  protected final int[] groupStarts() {
    return rows.starts;
  }

  /** Returns the columns of bytes that are read with each sample. There may be none. */
  protected final List<String> parts() {
    return table.parts;
  }

  /** Makes a sample of its row's parts, without those that are null. It may read a file. */
  protected final StoredSample stored(int sample, Map<String, MemorySegment> ofRow) {
    String own = fileOf(sample).version();
    int number = linkOf(sample);
    if (number < 0) {
      return new StoredSample(ofRow, own);
    }
    LinkedFiles linked = table.linked.orElseThrow();
    Map<String, MemorySegment> parts = new HashMap<>(ofRow);
    try {
      Optional<String> before = linked.files().version(number);
      StoredSample file = linked.files().read(number, ReadBuffer.HEAP);
      parts.put(table.media.orElseThrow(), linked.files().mediaOf(file));
      return new StoredSample(parts, own + linked.versionOf(number, file.versionOr(before)));
    } catch (BadSampleException e) {
      String why = String.valueOf(linked.explain(number, e).getMessage());
      parts.put(FAILURE, MemorySegment.ofArray(why.getBytes(UTF_8)));
      return new StoredSample(parts, own + FAILURE); // No cache is ever asked for this version.
    }
  }
}
