package io.batchbus.pipeline.source.table;

import io.batchbus.ElementType;
import java.io.Closeable;
import java.io.IOException;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.util.BitSet;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** One file of a table, open for indexing. A damaged file may throw anything. */
public interface TableFile extends Closeable {
  /** What a column's values are, and what {@link #read} gives for one that is not null. */
  enum Kind {
    /** A Long, or a BigInteger if it is too large for that. */
    WHOLE,
    /** A Double. */
    NUMBER,
    /** A String. */
    TEXT,
    /** Their count, as a Long. */
    BYTES,
    /** A struct of {@code bytes} and {@code path}, as Hugging Face stores a file. Read as BYTES. */
    FILE,
    /** Not read. */
    OTHER
  }

  /**
   * The type of a column.
   *
   * @param element how its numbers are stored
   * @param depth how many lists are around a value. Each is read as a List
   */
  record ColumnType(Kind kind, ElementType element, int depth) {
    public static final ColumnType OTHER = of(Kind.OTHER);

    public static ColumnType of(Kind kind) {
      return new ColumnType(kind, ElementType.UINT8, 0);
    }

    public static ColumnType of(ElementType element) {
      boolean isWhole = !element.name().startsWith("FLOAT");
      return new ColumnType(isWhole ? Kind.WHOLE : Kind.NUMBER, element, 0);
    }

    public static ColumnType ofIntegers(int bits, boolean isSigned) {
      return of(ElementType.valueOf((isSigned ? "INT" : "UINT") + bits));
    }

    public static ColumnType ofDecimals(int scale) {
      return of(scale == 0 ? ElementType.INT64 : ElementType.FLOAT64);
    }

    public boolean hasBytes() {
      return kind == Kind.BYTES || kind == Kind.FILE;
    }

    /** Returns the type of a list of these. */
    public ColumnType inList() {
      return hasBytes() || kind == Kind.OTHER ? OTHER : new ColumnType(kind, element, depth + 1);
    }
  }

  /** A row group, with its size in the file and in memory. */
  record RowGroupSize(long rows, long storedBytes, long bytes) {}

  Map<String, ColumnType> columns();

  /**
   * Returns the members of a struct, or of the structs in a list, by names such as {@code
   * objects.bbox}. From then on they can be read as columns.
   */
  Map<String, ColumnType> membersOf(String column);

  List<RowGroupSize> groups();

  /** Returns the file's own keys and values. */
  Map<String, String> metadata();

  /** Returns about how many values a column has, in all its lists. */
  long countValues(String column);

  /** Gives a column's value in each row. */
  void read(String column, Consumer<@Nullable Object> each) throws IOException;

  /** Gives a column's texts in the first row group that has rows. There must be one. */
  void readFirstGroup(String column, Consumer<@Nullable Object> each) throws IOException;

  /** Gives the path in each row of a column of files. */
  void readPaths(String column, Consumer<@Nullable Object> each) throws IOException;

  /** Returns false if the file's metadata alone settles that {@link #rowsWithoutBytes} is empty. */
  boolean mayLackBytes(String column, boolean isRemote);

  /**
   * Returns the rows that are null in a column of bytes. It reads as few of the bytes as it can.
   */
  BitSet rowsWithoutBytes(String column, boolean isRemote) throws IOException;

  /** Returns the value for an unsigned integer of 64 bits. */
  static Object unsigned(long bits) {
    return bits >= 0 ? (Object) bits : new BigInteger(Long.toUnsignedString(bits));
  }

  /** Returns the value for a decimal. */
  static Object decimal(BigInteger unscaled, int scale) {
    if (scale != 0) {
      return new BigDecimal(unscaled, scale).doubleValue();
    }
    return unscaled.bitLength() < Long.SIZE ? (Object) unscaled.longValue() : unscaled;
  }
}
