package io.batchbus.pipeline.source.catalog;

import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.function.DoublePredicate;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/** A value for each row of a {@link ColumnTable}. */
public sealed interface Column {
  /** The most values that a column has, with all the items of its lists. */
  int MAX_VALUES = 1_000_000_000;

  int rows();

  /** Returns a value as it would be typed; null if there is none. */
  @Nullable String text(int row);

  /** Returns a value as a number; NaN if there is none, or if it is no number. */
  default double number(int row) {
    return switch (this) {
      case Longs(long[] values) -> (double) values[row];
      case Doubles(double[] values) -> values[row];
      case Floats(float[] values) -> values[row];
      case Texts _, Lists _ -> Double.NaN;
    };
  }

  /** Returns the first value that is not blank. */
  default Optional<String> firstText() {
    return IntStream.range(0, rows())
        .mapToObj(row -> Objects.requireNonNullElse(text(row), ""))
        .filter(text -> !text.isBlank())
        .findFirst();
  }

  /** Returns whether any value is a number that passes the test. */
  default boolean hasNumber(DoublePredicate test) {
    return IntStream.range(0, rows())
        .mapToDouble(this::number)
        .anyMatch(number -> !Double.isNaN(number) && test.test(number));
  }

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

    @Override
    public int rows() {
      return values.length;
    }

    @Override
    public @Nullable String text(int row) {
      return Double.isNaN(values[row]) ? null : Double.toString(values[row]);
    }
  }

  /** Numbers that were stored in 32 bits or fewer; NaN for none. */
  @SuppressWarnings("ArrayRecordComponent")
  record Floats(float[] values) implements Column {
    @Override
    public int rows() {
      return values.length;
    }

    @Override
    public @Nullable String text(int row) {
      return Float.isNaN(values[row]) ? null : Float.toString(values[row]);
    }
  }

  /** Texts. Keep many of them in {@link PackedTexts}. */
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

  /** A list in each row. The items of all rows are one column, which may hold lists in turn. */
  @SuppressWarnings("ArrayRecordComponent")
  record Lists(int[] starts, BitSet missing, Column items) implements Column {
    @Override
    public int rows() {
      return starts.length - 1;
    }

    public int length(int row) {
      return starts[row + 1] - starts[row];
    }

    /** Returns the places in {@link #items} of a row's list. */
    public IntStream places(int row) {
      return IntStream.range(starts[row], starts[row + 1]);
    }

    /** Returns the column of the innermost lists' items. */
    public Column leaves() {
      return items instanceof Lists inner ? inner.leaves() : items;
    }

    /** Returns the shape of a row, if every row is a tensor of numbers with that shape. */
    public Optional<List<Integer>> shape() {
      List<Integer> shape = new ArrayList<>();
      for (Column level = this; level instanceof Lists lists; level = lists.items) {
        int length = lists.rows() == 0 ? 0 : lists.length(0);
        if (length == 0
            || IntStream.range(0, lists.rows()).anyMatch(n -> lists.length(n) != length)) {
          return Optional.empty();
        }
        shape.add(length);
      }
      return leaves() instanceof Texts ? Optional.empty() : Optional.of(shape);
    }

    /** Returns the shape of the items, if there are any and all are numbers of one shape. */
    public Optional<List<Integer>> itemShape() {
      return switch (items) {
        case Lists inner -> inner.shape();
        case Texts _ -> Optional.empty();
        default -> items.rows() == 0 ? Optional.empty() : Optional.of(List.of());
      };
    }

    @Override
    public @Nullable String text(int row) {
      return missing.get(row) ? null : places(row).mapToObj(items::text).toList().toString();
    }
  }

  /** Puts columns one after another, as the narrowest kind that holds them all. */
  static Column concat(List<Column> parts) {
    if (parts.size() == 1) {
      return parts.getFirst();
    }
    ColumnBuilder.requireRoomFor(parts.stream().mapToLong(Column::rows).sum());
    if (parts.stream().allMatch(Longs.class::isInstance)) {
      return new Longs(
          parts.stream().flatMapToLong(part -> LongStream.of(((Longs) part).values())).toArray());
    }
    if (parts.stream().allMatch(Lists.class::isInstance)) {
      return concatLists(parts.stream().map(Lists.class::cast).toList());
    }
    boolean isText = parts.stream().anyMatch(Column::needsText);
    ColumnBuilder all =
        isText
            ? ColumnBuilder.texts()
            : parts.stream().allMatch(Floats.class::isInstance)
                ? ColumnBuilder.floats()
                : ColumnBuilder.doubles();
    for (Column part : parts) {
      IntStream.range(0, part.rows())
          .forEach(
              row -> all.add(isText ? plainText(part, row) : Double.valueOf(part.number(row))));
    }
    return all.build();
  }

  /** Returns whether doubles cannot hold a column exactly. */
  private static boolean needsText(Column part) {
    return part instanceof Texts
        || part instanceof Lists
        || (part instanceof Longs && part.hasNumber(n -> Math.abs(n) >= Doubles.MAX_EXACT));
  }

  /** Whole numbers with gaps are kept as doubles, and must not gain a fraction by that. */
  private static @Nullable String plainText(Column part, int row) {
    double number = part.number(row);
    return part instanceof Doubles && number % 1 == 0 && Math.abs(number) < Doubles.MAX_EXACT
        ? Long.toString((long) number)
        : part.text(row);
  }

  private static Lists concatLists(List<Lists> parts) {
    Column items = concat(parts.stream().map(Lists::items).toList());
    int[] starts = new int[parts.stream().mapToInt(Lists::rows).sum() + 1];
    BitSet missing = new BitSet();
    int next = 0;
    for (Lists part : parts) {
      for (int row = 0; row < part.rows(); row++, next++) {
        missing.set(next, part.missing().get(row));
        starts[next + 1] = starts[next] + part.length(row);
      }
    }
    return new Lists(starts, missing, items);
  }
}
