package io.batchbus.pipeline.source.catalog;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedOutputStream;
import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** Named columns, which need not be equally long. A listing is kept on disk as one. */
public record ColumnTable(Map<String, Column> columns) {
  private static final int LONGS = 0;
  private static final int DOUBLES = 1;
  private static final int TEXTS = 2;
  private static final int FLOATS = 3;
  private static final int LISTS = 4;

  public ColumnTable() {
    this(new LinkedHashMap<>());
  }

  public ColumnTable with(String name, Column column) {
    columns.put(name, column);
    return this;
  }

  public ColumnTable with(String name, long... values) {
    return with(name, new Column.Longs(values));
  }

  public ColumnTable with(String name, List<String> values) {
    return with(name, new Column.Texts(new ArrayList<@Nullable String>(values)));
  }

  public Column get(String name) {
    return Objects.requireNonNull(columns.get(name), name);
  }

  public long[] integers(String name) {
    return ((Column.Longs) get(name)).values();
  }

  /** Returns a column that has a text in every row. */
  public List<String> texts(String name) {
    Column column = get(name);
    return IntStream.range(0, column.rows())
        .mapToObj(row -> Objects.requireNonNull(column.text(row)))
        .toList();
  }

  /**
   * Each column is: text name, u8 kind, i32 rows, values. A text is i32 bytes and UTF-8. Lists are
   * an i32 length for each row, and then their items as a column without a name. A length is -1 for
   * none.
   */
  public byte[] toBytes() {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (DataOutputStream out = new DataOutputStream(new BufferedOutputStream(bytes))) {
      for (Map.Entry<String, Column> entry : columns.entrySet()) {
        write(out, entry.getKey());
        write(out, entry.getValue());
      }
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return bytes.toByteArray();
  }

  private static void write(DataOutputStream out, Column column) throws IOException {
    out.write(
        switch (column) {
          case Column.Longs _ -> LONGS;
          case Column.Doubles _ -> DOUBLES;
          case Column.Texts _ -> TEXTS;
          case Column.Floats _ -> FLOATS;
          case Column.Lists _ -> LISTS;
        });
    out.writeInt(column.rows());
    for (int row = 0; row < column.rows(); row++) {
      switch (column) {
        case Column.Longs(long[] values) -> out.writeLong(values[row]);
        case Column.Doubles(double[] values) -> out.writeDouble(values[row]);
        case Column.Texts texts -> write(out, texts.text(row));
        case Column.Floats(float[] values) -> out.writeFloat(values[row]);
        case Column.Lists lists -> out.writeInt(lists.missing().get(row) ? -1 : lists.length(row));
      }
    }
    if (column instanceof Column.Lists lists) {
      write(out, lists.items());
    }
  }

  private static void write(DataOutputStream out, @Nullable String text) throws IOException {
    byte[] bytes = Objects.requireNonNullElse(text, "").getBytes(UTF_8);
    out.writeInt(text == null ? -1 : bytes.length);
    out.write(bytes);
  }

  public static ColumnTable of(ByteBuffer in) {
    ColumnTable table = new ColumnTable();
    while (in.hasRemaining()) {
      table.with(Objects.requireNonNull(text(in)), column(in));
    }
    return table;
  }

  private static Column column(ByteBuffer in) {
    int kind = in.get();
    int rows = in.getInt();
    return switch (kind) {
      case LONGS -> {
        long[] values = new long[rows];
        Arrays.setAll(values, _ -> in.getLong());
        yield new Column.Longs(values);
      }
      case DOUBLES -> {
        double[] values = new double[rows];
        Arrays.setAll(values, _ -> in.getDouble());
        yield new Column.Doubles(values);
      }
      case TEXTS -> {
        PackedTexts values = new PackedTexts();
        while (values.size() < rows) {
          values.add(text(in));
        }
        yield new Column.Texts(values);
      }
      case FLOATS -> {
        float[] values = new float[rows];
        in.asFloatBuffer().get(values);
        in.position(in.position() + rows * Float.BYTES);
        yield new Column.Floats(values);
      }
      case LISTS -> {
        int[] starts = new int[rows + 1];
        BitSet missing = new BitSet();
        for (int row = 0; row < rows; row++) {
          int length = in.getInt();
          missing.set(row, length < 0);
          starts[row + 1] = starts[row] + Math.max(0, length);
        }
        yield new Column.Lists(starts, missing, column(in));
      }
      default -> throw new IllegalArgumentException("a column of the unknown kind " + kind);
    };
  }

  private static @Nullable String text(ByteBuffer in) {
    int length = in.getInt();
    if (length < 0) {
      return null;
    }
    byte[] bytes = new byte[length];
    in.get(bytes);
    return new String(bytes, UTF_8);
  }
}
