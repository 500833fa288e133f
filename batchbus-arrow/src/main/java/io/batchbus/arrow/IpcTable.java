package io.batchbus.arrow;

import io.batchbus.BatchbusException;
import io.batchbus.arrow.IpcMessages.Batch;
import io.batchbus.pipeline.source.arrow.ArrowReader;
import io.batchbus.pipeline.source.arrow.ArrowReader.Location;
import java.io.EOFException;
import java.io.IOException;
import java.util.BitSet;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Consumer;
import org.apache.arrow.flatbuf.Endianness;
import org.apache.arrow.flatbuf.KeyValue;
import org.jspecify.annotations.Nullable;

/** The columns of an Arrow file, for its index. */
final class IpcTable implements ArrowReader.File {
  private final IpcInput input;
  private final List<Batch> batches;
  private final Map<String, IpcField> fields = new HashMap<>();
  private final Map<String, ColumnType> types = new LinkedHashMap<>();
  private final Map<String, String> metadata = new HashMap<>();

  /** The batches of dictionaries that have been used, by their positions. */
  private final Map<Long, IpcArray> dictionaries = new HashMap<>();

  IpcTable(IpcInput input) throws IOException {
    this.input = input;
    IpcMessages messages = new IpcMessages(input);
    batches = messages.batches;
    if (messages.schema.endianness() != Endianness.Little) {
      throw new BatchbusException(
          input.file + " is big-endian. Read it with pyarrow on this machine, and write it again");
    }
    for (IpcField field : IpcField.allOf(messages.schema)) {
      if (fields.put(field.name(), field) != null) {
        throw new IOException("two of its columns are called \"%s\"".formatted(field.name()));
      }
      types.put(field.name(), field.type());
    }
    for (int n = 0; n < messages.schema.customMetadataLength(); n++) {
      KeyValue entry = messages.schema.customMetadata(n);
      metadata.put(entry.key(), entry.value());
    }
    // Hugging Face always marks the end.
    if (!messages.hasEnd() && metadata.containsKey("huggingface")) {
      throw new EOFException("it is cut off");
    }
  }

  @Override
  public Map<String, ColumnType> columns() {
    return types;
  }

  @Override
  public Map<String, ColumnType> membersOf(String column) {
    Map<String, ColumnType> members = new LinkedHashMap<>();
    fieldOf(column)
        .members()
        .forEach(
            (key, member) -> {
              if (member.type().depth() > 0) {
                fields.put(column + "." + key, member);
                members.put(column + "." + key, member.type());
              }
            });
    return members;
  }

  @Override
  public List<RowGroupSize> groups() {
    return batches.stream()
        .map(
            batch ->
                new RowGroupSize(batch.header().length(), batch.bodyBytes(), batch.bodyBytes()))
        .toList();
  }

  @Override
  public Map<String, String> metadata() {
    return metadata;
  }

  private IpcField fieldOf(String column) {
    return Objects.requireNonNull(fields.get(column));
  }

  @Override
  public long countValues(String column) {
    IpcField leaf = fieldOf(column).leaf();
    return batches.stream().mapToLong(batch -> IpcArray.nodeOf(leaf, batch).length()).sum();
  }

  @Override
  public boolean mayLackBytes(String column, boolean isRemote) {
    return true;
  }

  @Override
  public BitSet rowsWithoutBytes(String column, boolean isRemote) throws IOException {
    BitSet lacking = new BitSet();
    int[] row = {0};
    locate(column, location -> lacking.set(row[0]++, location == null));
    return lacking;
  }

  @Override
  public void read(String column, Consumer<@Nullable Object> each) throws IOException {
    IpcField field = fieldOf(column);
    read(
        batches,
        field,
        field.bytes(),
        value -> each.accept(value instanceof Location bytes ? (Object) bytes.length() : value));
  }

  @Override
  public void readFirstGroup(String column, Consumer<@Nullable Object> each) throws IOException {
    List<Batch> first =
        batches.stream().filter(batch -> batch.header().length() > 0).limit(1).toList();
    read(first, fieldOf(column), Optional.empty(), each);
  }

  @Override
  public void readPaths(String column, Consumer<@Nullable Object> each) throws IOException {
    read(batches, fieldOf(column), fieldOf(column).path(), each);
  }

  @Override
  public void locate(String column, Consumer<@Nullable Location> each) throws IOException {
    read(batches, fieldOf(column), fieldOf(column).bytes(), value -> each.accept((Location) value));
  }

  /** Reads a column, or that member of it if it is a struct. */
  private void read(
      List<Batch> some, IpcField field, Optional<IpcField> member, Consumer<@Nullable Object> each)
      throws IOException {
    for (Batch batch : some) {
      IpcArray column = new IpcArray(input, field, batch, this::dictionaryOf);
      IpcArray values = member.isPresent() ? column.child(member.get()) : column;
      for (long row = 0; row < batch.header().length(); row++) {
        each.accept(column.isNull(row) ? null : values.get(row));
      }
    }
    dictionaries.clear();
  }

  private IpcArray dictionaryOf(IpcField field, Batch batch) throws IOException {
    if (!dictionaries.containsKey(batch.body())) {
      dictionaries.put(batch.body(), new IpcArray(input, field, batch, this::dictionaryOf));
    }
    return Objects.requireNonNull(dictionaries.get(batch.body()));
  }

  @Override
  public void close() {}
}
