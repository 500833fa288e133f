package io.batchbus.pipeline.source.catalog;

import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.ElementType;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Field;
import io.batchbus.source.RaggedRow;
import io.batchbus.source.StoredSample;
import io.batchbus.text.Units;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.function.IntFunction;
import java.util.function.IntToLongFunction;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * A field of a source's rows that no recipe makes, and how it is filled.
 *
 * @param lengths of lists, the field that tells how much of a padded row is its own
 */
public record SourceField(Field field, ValueWriter valueWriter, Optional<SourceField> lengths) {
  private static final int MAX_TEXT_BYTES = 1 << 20;
  private static final int MAX_PART_BYTES = 64 << 20;
  private static final Set<String> OWN_FIELDS = Set.of("label", "index", "padding");

  public SourceField(Field field, ValueWriter valueWriter) {
    this(field, valueWriter, Optional.empty());
  }

  /** Writes one row of the field. */
  public interface ValueWriter {
    void fill(int sample, StoredSample fetched, MemorySegment row) throws BadSampleException;
  }

  public static SourceField int64(String name, IntToLongFunction value) {
    return new SourceField(
        new Field(name, ElementType.INT64, List.of()),
        (sample, _, row) -> row.set(JAVA_LONG, 0, value.applyAsLong(sample)));
  }

  /** Returns a name for a user's column that is not that of one of the stream's own fields. */
  public static String freeName(String name) {
    return OWN_FIELDS.contains(name) ? name + "_column" : name;
  }

  /** Serves a column. Its lists, if it has any, must have an {@link Column.Lists#itemShape}. */
  public static SourceField of(String name, Column column) {
    return switch (column) {
      case Column.Longs(long[] values) -> int64(name, narrowed(values));
      case Column.Floats floats -> tensor(name, floats, List.of());
      case Column.Lists lists -> {
        SourceField values =
            lists
                .shape()
                .map(shape -> tensor(name, lists.leaves(), shape))
                .orElseGet(() -> padded(name, lists));
        // In a small table, the lists of tokens may all happen to have one length.
        boolean hasLengths =
            values.field.isRagged()
                || (lists.items() instanceof Column.Longs && !name.equals("label"));
        yield new SourceField(
            values.field,
            values.valueWriter,
            hasLengths ? Optional.of(int64(name + "_length", lists::length)) : Optional.empty());
      }
      case Column.Doubles doubles -> tensor(name, doubles, List.of());
      case Column.Texts texts -> {
        int longest =
            IntStream.range(0, texts.rows())
                .map(row -> Objects.requireNonNullElse(texts.text(row), "").getBytes(UTF_8).length)
                .max()
                .orElse(0);
        yield text(name, longest, texts::text);
      }
    };
  }

  /** A table may have dozens of columns of flags, which then take a byte a row. */
  private static IntToLongFunction narrowed(long[] values) {
    if (Arrays.stream(values).anyMatch(value -> value != (byte) value)) {
      return sample -> values[sample];
    }
    byte[] bytes = new byte[values.length];
    IntStream.range(0, bytes.length).forEach(row -> bytes[row] = (byte) values[row]);
    return sample -> bytes[sample];
  }

  private static SourceField tensor(String name, Column numbers, List<Integer> shape) {
    ElementType type =
        switch (numbers) {
          case Column.Longs _ -> ElementType.INT64;
          case Column.Floats _ -> ElementType.FLOAT32;
          default -> ElementType.FLOAT64;
        };
    return slices(new Field(name, type, shape), memoryOf(numbers));
  }

  private static SourceField padded(String name, Column.Lists lists) {
    SourceField items = tensor(name, lists.leaves(), lists.itemShape().orElseThrow());
    IntFunction<List<Integer>> shape =
        length -> Stream.concat(Stream.of(length), items.field.shape().stream()).toList();
    int longest = IntStream.range(0, lists.rows()).map(lists::length).max().orElseThrow();
    Field field = new Field(name, items.field.type(), shape.apply(longest), Field.Form.PADDED);
    MemorySegment values = memoryOf(lists.leaves());
    long itemBytes = items.field.rowBytes();
    return new SourceField(
        field,
        (sample, _, row) -> {
          MemorySegment own = new RaggedRow(field, row).allocate(shape.apply(lists.length(sample)));
          MemorySegment.copy(values, lists.starts()[sample] * itemBytes, own, 0, own.byteSize());
        });
  }

  private static MemorySegment memoryOf(Column numbers) {
    return switch (numbers) {
      case Column.Longs(long[] values) -> MemorySegment.ofArray(values);
      case Column.Doubles(double[] values) -> MemorySegment.ofArray(values);
      case Column.Floats(float[] values) -> MemorySegment.ofArray(values);
      case Column.Texts _, Column.Lists _ -> throw new IllegalArgumentException("no numbers");
    };
  }

  private static SourceField slices(Field field, MemorySegment rows) {
    long bytes = field.rowBytes();
    return new SourceField(
        field, (sample, _, row) -> MemorySegment.copy(rows, sample * bytes, row, 0, bytes));
  }

  /** Serves a row with a one for each of a sample's classes, and zeros for the others. */
  public static SourceField multiHot(String name, Labels labels) {
    return new SourceField(
        new Field(name, ElementType.FLOAT32, List.of(labels.classes().size())),
        (sample, _, row) -> {
          row.fill((byte) 0);
          for (int label : labels.classesOf(sample)) {
            row.setAtIndex(JAVA_FLOAT, label, 1);
          }
        });
  }

  /** Takes texts of up to that many bytes, or null where a sample has none. */
  public static SourceField text(String name, int longest, IntFunction<@Nullable String> value) {
    return new SourceField(
        Field.upTo(name, Field.Form.TEXT, Math.min(longest, MAX_TEXT_BYTES)),
        (sample, _, row) -> {
          String text = value.apply(sample);
          put(name, text == null ? null : MemorySegment.ofArray(text.getBytes(UTF_8)), row);
        });
  }

  /** Passes one of a sample's stored parts through. */
  public static SourceField part(String part, Field.Form form, long longest) {
    int bytes = (int) Math.min(longest, form == Field.Form.TEXT ? MAX_TEXT_BYTES : MAX_PART_BYTES);
    return new SourceField(
        Field.upTo(freeName(part), form, bytes),
        (_, fetched, row) -> put(part, fetched.parts().get(part), row));
  }

  private static void put(String name, @Nullable MemorySegment value, MemorySegment row)
      throws BadSampleException {
    long capacity = row.byteSize() - Integer.BYTES;
    if (value != null && value.byteSize() > capacity) {
      throw new BadSampleException(
          "its %s has %s, and the limit is %s"
              .formatted(name, Units.bytes(value.byteSize()), Units.bytes(capacity)));
    }
    row.set(JAVA_INT, 0, value == null ? -1 : (int) value.byteSize());
    if (value != null) {
      row.asSlice(Integer.BYTES).copyFrom(value);
    }
  }
}
