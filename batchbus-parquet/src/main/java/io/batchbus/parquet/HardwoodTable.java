package io.batchbus.parquet;

import dev.hardwood.metadata.ColumnChunk;
import dev.hardwood.metadata.ColumnMetaData;
import dev.hardwood.metadata.LogicalType;
import dev.hardwood.metadata.RowGroup;
import dev.hardwood.metadata.Statistics;
import dev.hardwood.reader.ColumnReader;
import dev.hardwood.reader.ColumnReaders;
import dev.hardwood.reader.LayerKind;
import dev.hardwood.reader.ParquetFileReader;
import dev.hardwood.reader.RowGroupPredicate;
import dev.hardwood.reader.Validity;
import dev.hardwood.schema.ColumnProjection;
import dev.hardwood.schema.ColumnSchema;
import dev.hardwood.schema.SchemaNode;
import io.batchbus.ElementType;
import io.batchbus.pipeline.source.table.TableFile;
import java.io.IOException;
import java.math.BigInteger;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.function.IntFunction;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** The columns of a Parquet file, for its index. */
final class HardwoodTable implements TableFile {
  private static final long BATCH_BYTES = 1 << 20;
  private static final int MAX_BATCH_ROWS = 4096;

  /** A column with less than this in a row holds few files, if any. */
  private static final long SMALL_ROW_BYTES = 256;

  private final ParquetFileReader reader;
  private final Map<String, ColumnType> types = new LinkedHashMap<>();

  /** The leaves of the schema that hold each column's values, and the paths of its files. */
  private final Map<String, ColumnSchema> values = new HashMap<>();

  private final Map<String, ColumnSchema> paths = new HashMap<>();

  HardwoodTable(ParquetFileReader reader) {
    this.reader = reader;
    for (SchemaNode node : reader.getFileSchema().getRootNode().children()) {
      // Hardwood finds a column by its path, which it splits at the dots.
      types.put(node.name(), node.name().contains(".") ? ColumnType.OTHER : add(node.name(), node));
    }
  }

  /** Notes a column's leaves, and returns its type. */
  private ColumnType add(String name, SchemaNode node) {
    if (node instanceof SchemaNode.PrimitiveNode primitive) {
      ColumnSchema leaf = reader.getFileSchema().getColumn(primitive.columnIndex());
      values.put(name, leaf);
      ColumnType type = typeOf(leaf);
      for (int depth = 0; depth < leaf.maxRepetitionLevel(); depth++) {
        type = type.inList();
      }
      return type;
    }
    SchemaNode.GroupNode group = (SchemaNode.GroupNode) node;
    if (group.isList()) {
      return add(name, group.getListElement());
    }
    Optional<ColumnSchema> path = leafOf(group, "path").filter(leaf -> is(leaf, Kind.TEXT));
    // pyarrow gives the bytes the null type if no row has any.
    Optional<ColumnSchema> bytes =
        leafOf(group, "bytes")
            .filter(
                leaf ->
                    is(leaf, Kind.BYTES)
                        || (path.isPresent()
                            && leaf.logicalType() instanceof LogicalType.NullType));
    if (bytes.isEmpty() || bytes.get().maxRepetitionLevel() > 0) {
      return ColumnType.OTHER;
    }
    values.put(name, bytes.get());
    path.ifPresent(leaf -> paths.put(name, leaf));
    return ColumnType.of(path.isPresent() ? Kind.FILE : Kind.BYTES);
  }

  private Optional<ColumnSchema> leafOf(SchemaNode.GroupNode group, String name) {
    return group.children().stream()
        .filter(child -> child.name().equals(name) && child instanceof SchemaNode.PrimitiveNode)
        .map(child -> ((SchemaNode.PrimitiveNode) child).columnIndex())
        .map(index -> reader.getFileSchema().getColumn(index))
        .findFirst();
  }

  private static boolean is(ColumnSchema leaf, Kind kind) {
    return typeOf(leaf).kind() == kind;
  }

  private static ColumnType typeOf(ColumnSchema leaf) {
    return switch (leaf.logicalType()) {
      case LogicalType.StringType _, LogicalType.EnumType _, LogicalType.JsonType _ ->
          ColumnType.of(Kind.TEXT);
      case LogicalType.IntType type -> ColumnType.ofIntegers(type.bitWidth(), type.isSigned());
      case LogicalType.DecimalType type -> ColumnType.ofDecimals(type.scale());
      case LogicalType.Float16Type _ -> ColumnType.of(ElementType.FLOAT16);
      case null ->
          switch (leaf.type()) {
            case BOOLEAN -> ColumnType.of(ElementType.BOOL);
            case INT32 -> ColumnType.of(ElementType.INT32);
            case INT64 -> ColumnType.of(ElementType.INT64);
            case FLOAT -> ColumnType.of(ElementType.FLOAT32);
            case DOUBLE -> ColumnType.of(ElementType.FLOAT64);
            case BYTE_ARRAY -> ColumnType.of(Kind.BYTES);
            default -> ColumnType.OTHER;
          };
      default -> ColumnType.OTHER;
    };
  }

  @Override
  public Map<String, ColumnType> columns() {
    return types;
  }

  @Override
  public Map<String, ColumnType> membersOf(String column) {
    Map<String, ColumnType> members = new LinkedHashMap<>();
    for (SchemaNode node : reader.getFileSchema().getRootNode().children()) {
      SchemaNode inner =
          node instanceof SchemaNode.GroupNode list && list.isList() ? list.getListElement() : node;
      if (node.name().equals(column)
          && inner instanceof SchemaNode.GroupNode struct
          && !struct.isList()) {
        struct
            .children()
            .forEach(
                child ->
                    members.put(
                        column + "." + child.name(), add(column + "." + child.name(), child)));
      }
    }
    members.values().removeIf(type -> type.hasBytes() || type.kind() == Kind.OTHER);
    return members;
  }

  @Override
  public List<RowGroupSize> groups() {
    return reader.getFileMetaData().rowGroups().stream().map(HardwoodTable::sizeOf).toList();
  }

  private static RowGroupSize sizeOf(RowGroup group) {
    List<ColumnMetaData> chunks = group.columns().stream().map(ColumnChunk::metaData).toList();
    return new RowGroupSize(
        group.numRows(),
        chunks.stream().mapToLong(ColumnMetaData::totalCompressedSize).sum(),
        chunks.stream().mapToLong(ColumnMetaData::totalUncompressedSize).sum());
  }

  @Override
  public Map<String, String> metadata() {
    return reader.getFileMetaData().keyValueMetadata();
  }

  private ColumnSchema leafOf(String column) {
    return Objects.requireNonNull(values.get(column));
  }

  private Stream<ColumnMetaData> chunksOf(ColumnSchema leaf) {
    return reader.getFileMetaData().rowGroups().stream()
        .filter(group -> group.numRows() > 0)
        .map(group -> group.columns().get(leaf.columnIndex()).metaData());
  }

  @Override
  public long countValues(String column) {
    return chunksOf(leafOf(column)).mapToLong(ColumnMetaData::numValues).sum();
  }

  @Override
  public boolean mayLackBytes(String column, boolean isRemote) {
    ColumnSchema leaf = leafOf(column);
    return chunksOf(leaf).anyMatch(chunk -> mayHaveNulls(leaf, chunk, isRemote));
  }

  /**
   * A footer need not count the nulls. We do not download a whole column of files to count them.
   */
  private static boolean mayHaveNulls(ColumnSchema leaf, ColumnMetaData chunk, boolean isRemote) {
    boolean isCheap =
        !isRemote || chunk.totalCompressedSize() < SMALL_ROW_BYTES * chunk.numValues();
    return leaf.maxDefinitionLevel() > 0
        && Optional.ofNullable(chunk.statistics())
            .map(Statistics::nullCount)
            .map(nulls -> nulls > 0)
            .orElse(isCheap);
  }

  @Override
  public BitSet rowsWithoutBytes(String column, boolean isRemote) throws IOException {
    ColumnSchema leaf = leafOf(column);
    BitSet lacking = new BitSet();
    int end = 0;
    for (RowGroup group : reader.getFileMetaData().rowGroups()) {
      int[] row = {end};
      end += (int) group.numRows();
      ColumnMetaData chunk = group.columns().get(leaf.columnIndex()).metaData();
      if (group.numRows() > 0 && mayHaveNulls(leaf, chunk, isRemote)) {
        read(leaf, group, value -> lacking.set(row[0]++, value == null));
        if (row[0] != end) {
          throw new IOException("a row group has other rows than its footer says");
        }
      }
    }
    return lacking;
  }

  @Override
  public void read(String column, Consumer<@Nullable Object> each) {
    read(leafOf(column), each);
  }

  @Override
  public void readPaths(String column, Consumer<@Nullable Object> each) {
    read(Objects.requireNonNull(paths.get(column)), each);
  }

  @Override
  public void readFirstGroup(String column, Consumer<@Nullable Object> each) {
    Stream<RowGroup> groups = reader.getFileMetaData().rowGroups().stream();
    read(
        leafOf(column),
        groups.filter(group -> group.numRows() > 0).findFirst().orElseThrow(),
        each);
  }

  private void read(ColumnSchema leaf, RowGroup group, Consumer<@Nullable Object> each) {
    long start = group.columns().getFirst().chunkStartOffset();
    long end = start + sizeOf(group).storedBytes();
    read(leaf, RowGroupPredicate.byteRange(start, end), group.numRows(), each);
  }

  private void read(ColumnSchema leaf, Consumer<@Nullable Object> each) {
    read(
        leaf,
        RowGroupPredicate.byteRange(0, Long.MAX_VALUE),
        reader.getFileMetaData().numRows(),
        each);
  }

  private void read(
      ColumnSchema leaf, RowGroupPredicate groups, long rows, Consumer<@Nullable Object> each) {
    if (leaf.logicalType() instanceof LogicalType.NullType) {
      for (long row = 0; row < rows; row++) {
        each.accept(null);
      }
      return;
    }
    long bytes = 1 + chunksOf(leaf).mapToLong(ColumnMetaData::totalUncompressedSize).sum();
    // Bytes from a dictionary may be far larger than the footer says.
    int most = is(leaf, Kind.BYTES) ? 64 : MAX_BATCH_ROWS;
    int batchRows = Math.clamp(BATCH_BYTES * reader.getFileMetaData().numRows() / bytes, 1, most);
    // Without a dot, "label" would also match the leaf of an earlier "objects.label".
    ColumnProjection path = ColumnProjection.columns(leaf.fieldPath() + ".");
    try (ColumnReaders one =
        reader.buildColumnReaders(path).filter(groups).batchSize(batchRows).build()) {
      ColumnReader column = one.getColumnReader(0);
      while (column.nextBatch()) {
        IntFunction<@Nullable Object> batch = rowsOf(column);
        for (int row = 0; row < column.getRecordCount(); row++) {
          each.accept(batch.apply(row));
        }
      }
    }
  }

  /** Puts the current batch's values into their lists, from the innermost. */
  private static IntFunction<@Nullable Object> rowsOf(ColumnReader column) {
    IntFunction<@Nullable Object> items = orNull(column.getLeafValidity(), valuesOf(column));
    for (int layer = column.getLayerCount() - 1; layer >= 0; layer--) {
      boolean isList = column.getLayerKind(layer) == LayerKind.REPEATED;
      items =
          orNull(
              column.getLayerValidity(layer),
              isList ? listsOf(column.getLayerOffsets(layer), items) : items);
    }
    return items;
  }

  private static IntFunction<@Nullable Object> orNull(
      Validity validity, IntFunction<@Nullable Object> items) {
    return at -> validity.isNull(at) ? null : items.apply(at);
  }

  private static IntFunction<@Nullable Object> listsOf(
      int[] offsets, IntFunction<@Nullable Object> items) {
    return at -> {
      List<@Nullable Object> list = new ArrayList<>(offsets[at + 1] - offsets[at]);
      for (int item = offsets[at]; item < offsets[at + 1]; item++) {
        list.add(items.apply(item));
      }
      return list;
    };
  }

  private static IntFunction<@Nullable Object> valuesOf(ColumnReader column) {
    ColumnSchema leaf = column.getColumnSchema();
    ColumnType type = typeOf(leaf);
    if (leaf.logicalType() instanceof LogicalType.DecimalType decimal) {
      IntFunction<BigInteger> unscaled =
          switch (leaf.type()) {
            case INT32 -> at -> BigInteger.valueOf(column.getInts()[at]);
            case INT64 -> at -> BigInteger.valueOf(column.getLongs()[at]);
            default -> at -> new BigInteger(column.getBinaries()[at]);
          };
      return at -> TableFile.decimal(unscaled.apply(at), decimal.scale());
    }
    if (type.kind() == Kind.TEXT) {
      return at -> column.getStrings()[at];
    }
    if (type.kind() == Kind.BYTES) {
      int[] offsets = column.getBinaryOffsets();
      return at -> (long) offsets[at + 1] - offsets[at];
    }
    return switch (type.element()) {
      case BOOL -> at -> column.getBooleans()[at] ? 1L : 0L;
      case UINT32 -> at -> Integer.toUnsignedLong(column.getInts()[at]);
      case INT64 -> at -> column.getLongs()[at];
      case UINT64 -> at -> TableFile.unsigned(column.getLongs()[at]);
      case FLOAT16 -> at -> halfOf(column.getBinaries()[at]);
      case FLOAT32 -> at -> (double) column.getFloats()[at];
      case FLOAT64 -> at -> column.getDoubles()[at];
      default -> at -> (long) column.getInts()[at];
    };
  }

  private static double halfOf(byte[] bits) {
    return Float.float16ToFloat((short) (bits[1] << Byte.SIZE | Byte.toUnsignedInt(bits[0])));
  }

  @Override
  public void close() throws IOException {
    reader.close();
  }
}
