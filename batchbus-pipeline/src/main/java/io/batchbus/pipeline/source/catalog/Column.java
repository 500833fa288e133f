package io.batchbus.pipeline.source.catalog;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/** A value for each row of a {@link ColumnTable}. */
public sealed interface Column {
  int rows();

  /** Returns a value as it would be typed; null if there is none. */
  @Nullable String text(int row);

  /** Whole numbers. */
  @SuppressWarnings("ArrayRecordComponent") // Millions of them, and never compared.
  record Longs(long[] values) implements Column {
    @Override
    public int rows() {
      return values.length;
    }

    @Override
    public String text(int row) {
      return Long.toString(values[row]);
    }
  }

  /** Other numbers; NaN for none. */
  @SuppressWarnings("ArrayRecordComponent")
  record Doubles(double[] values) implements Column {
    /** Up to this, every whole number is a double. */
    public static final long MAX_EXACT = 1L << 53;

    public boolean hasFractions() {
      return Arrays.stream(values).anyMatch(value -> Math.abs(value % 1) > 0);
    }

    @Override
    public int rows() {
      return values.length;
    }

    @Override
    public @Nullable String text(int row) {
      return Double.isNaN(values[row]) ? null : Double.toString(values[row]);
    }
  }

  /** Texts. */
  record Texts(List<@Nullable String> values) implements Column {
    @Override
    public int rows() {
      return values.size();
    }

    @Override
    public @Nullable String text(int row) {
      return values.get(row);
    }
  }

  /** Puts columns one after another, as the narrowest kind that holds them all. */
  static Column concat(List<Column> parts) {
    if (parts.stream().allMatch(Longs.class::isInstance)) {
      return new Longs(
          parts.stream().flatMapToLong(part -> LongStream.of(((Longs) part).values())).toArray());
    }
    List<@Nullable String> texts = new ArrayList<>();
    parts.forEach(
        part -> IntStream.range(0, part.rows()).forEach(row -> texts.add(part.text(row))));
    if (parts.stream().anyMatch(Texts.class::isInstance)) {
      return new Texts(texts);
    }
    double[] numbers = new double[texts.size()];
    Arrays.setAll(
        numbers, row -> Double.parseDouble(Objects.requireNonNullElse(texts.get(row), "NaN")));
    return new Doubles(numbers);
  }
}
