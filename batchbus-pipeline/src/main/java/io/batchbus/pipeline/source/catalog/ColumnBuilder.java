package io.batchbus.pipeline.source.catalog;

import io.batchbus.BatchbusException;
import io.batchbus.text.Units;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** Collects the values of a {@link Column}, row by row. Null stands for a missing value. */
public interface ColumnBuilder {
  void add(@Nullable Object value);

  Column build();

  /**
   * Takes Numbers. With a missing value it builds doubles, which have a NaN, or texts if doubles
   * would round a value.
   */
  static ColumnBuilder longs() {
    return new ColumnBuilder() {
      private final BitSet missing = new BitSet();
      private long[] values = new long[16];
      private int rows;

      @Override
      public void add(@Nullable Object value) {
        values = rows < values.length ? values : Arrays.copyOf(values, longer(rows));
        missing.set(rows, value == null);
        values[rows++] = value == null ? 0 : ((Number) value).longValue();
      }

      @Override
      public Column build() {
        if (missing.isEmpty()) {
          return new Column.Longs(Arrays.copyOf(values, rows));
        }
        boolean isExact =
            Arrays.stream(values).allMatch(n -> Math.abs((double) n) < Column.Doubles.MAX_EXACT);
        ColumnBuilder wider = isExact ? doubles() : texts();
        IntStream.range(0, rows).forEach(row -> wider.add(missing.get(row) ? null : values[row]));
        return wider.build();
      }
    };
  }

  /** Takes Numbers. */
  static ColumnBuilder doubles() {
    return new ColumnBuilder() {
      private double[] values = new double[16];
      private int rows;

      @Override
      public void add(@Nullable Object value) {
        values = rows < values.length ? values : Arrays.copyOf(values, longer(rows));
        values[rows++] = value == null ? Double.NaN : ((Number) value).doubleValue();
      }

      @Override
      public Column build() {
        return new Column.Doubles(Arrays.copyOf(values, rows));
      }
    };
  }

  /** Takes Numbers. */
  static ColumnBuilder floats() {
    return new ColumnBuilder() {
      private float[] values = new float[16];
      private int rows;

      @Override
      public void add(@Nullable Object value) {
        values = rows < values.length ? values : Arrays.copyOf(values, longer(rows));
        values[rows++] = value == null ? Float.NaN : ((Number) value).floatValue();
      }

      @Override
      public Column build() {
        return new Column.Floats(Arrays.copyOf(values, rows));
      }
    };
  }

  /** Takes anything, as its text. */
  static ColumnBuilder texts() {
    PackedTexts values = new PackedTexts();
    return new ColumnBuilder() {
      @Override
      public void add(@Nullable Object value) {
        values.add(value == null ? null : value.toString());
      }

      @Override
      public Column build() {
        return new Column.Texts(values);
      }
    };
  }

  /** Takes Lists of what the other builder takes. */
  static ColumnBuilder listsOf(ColumnBuilder items) {
    return new ColumnBuilder() {
      private final BitSet missing = new BitSet();
      private int[] starts = new int[16];
      private int rows;

      @Override
      public void add(@Nullable Object value) {
        List<?> list = value == null ? List.of() : (List<?>) value;
        list.forEach(items::add);
        starts = rows + 1 < starts.length ? starts : Arrays.copyOf(starts, longer(rows + 1));
        missing.set(rows, value == null);
        starts[rows + 1] = Math.addExact(starts[rows], list.size());
        rows++;
      }

      @Override
      public Column build() {
        return new Column.Lists(Arrays.copyOf(starts, rows + 1), missing, items.build());
      }
    };
  }

  static void requireRoomFor(long values) {
    if (values > Column.MAX_VALUES) {
      throw new BatchbusException(
          "a column has over %s values. Serve fewer rows, or export them without that column"
              .formatted(Units.count(Column.MAX_VALUES)));
    }
  }

  private static int longer(int length) {
    requireRoomFor(length + 1L);
    return Math.min(Column.MAX_VALUES, length + length / 2);
  }
}
