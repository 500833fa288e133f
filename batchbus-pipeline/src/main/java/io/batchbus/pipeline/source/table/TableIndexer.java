package io.batchbus.pipeline.source.table;

import io.batchbus.BatchbusException;
import io.batchbus.ElementType;
import io.batchbus.pipeline.source.catalog.ColumnBuilder;
import io.batchbus.pipeline.source.catalog.ColumnTable;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.MediaType;
import io.batchbus.pipeline.source.catalog.PathResolver;
import io.batchbus.pipeline.source.catalog.Table;
import io.batchbus.pipeline.source.table.TableFile.ColumnType;
import io.batchbus.pipeline.source.table.TableFile.Kind;
import io.batchbus.pipeline.source.table.TableFile.RowGroupSize;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Decompression;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.io.IOException;
import java.math.BigInteger;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.function.Predicate;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Finds the media in one file of a table, and reads its other columns into a {@link TableIndex}.
 */
final class TableIndexer {
  private static final long MAX_ROWS = 50_000_000;

  /** Lists with more texts than this are not read, since they cannot be tensors. */
  private static final long MANY_VALUES = 1 << 20;

  /** How many of a column's first texts tell whether it names files. */
  private static final int PROBES = 100;

  private final TableFile file;
  private final Blob blob;
  private final Features features;
  private final ListingContext context;
  private final List<RowGroupSize> groups;
  private final int rows;
  private final BitSet skipped = new BitSet();
  private final ColumnTable index = new ColumnTable();
  private final Map<String, ColumnType> columns = new LinkedHashMap<>();

  TableIndexer(TableFile file, Blob blob, Features features, ListingContext context) {
    this.file = file;
    this.blob = blob;
    this.features = features;
    this.context = context;
    file.columns()
        .forEach(
            (name, type) -> {
              // Only boxes are worth reading a struct for.
              Map<String, ColumnType> members =
                  type.kind() == Kind.OTHER && context.annotations().boxFormat().isPresent()
                      ? file.membersOf(name)
                      : Map.of();
              columns.putAll(members.isEmpty() ? Map.of(name, type) : members);
            });
    groups = file.groups().stream().filter(group -> group.rows() > 0).toList();
    if (groups.stream().mapToDouble(RowGroupSize::rows).sum() > MAX_ROWS
        || groups.stream()
            .anyMatch(group -> group.bytes() > Decompression.limitFor(group.storedBytes()))) {
      throw new BatchbusException(
          "%s has over %s rows, or unpacks to hundreds of times its size. Write it in smaller parts"
              .formatted(blob, Units.count(MAX_ROWS)));
    }
    rows = (int) groups.stream().mapToLong(RowGroupSize::rows).sum();
  }

  /**
   * Returns whether an index in the first format still holds. That one knew fewer types, took every
   * row for a sample with bytes, might take masks for the media, and read the largest unsigned
   * integers as negative.
   */
  boolean confirms(TableIndex old) throws IOException {
    Predicate<String> isWrapped =
        name ->
            typeOf(name).element() == ElementType.UINT64
                && IntStream.range(0, rows)
                    .mapToObj(old.saved().get(TableIndex.VALUES + name)::text)
                    .anyMatch(text -> text != null && text.startsWith("-"));
    return !old.texts(TableIndex.MEDIA).isEmpty()
        && old.texts(TableIndex.MEDIA).equals(findMedia().stream().toList())
        && old.texts(TableIndex.UNREAD).equals(having(type -> type.kind() == Kind.OTHER))
        && having(ColumnType::hasBytes).stream()
            .filter(
                name ->
                    typeOf(name).kind() == Kind.FILE || old.texts(TableIndex.MEDIA).contains(name))
            .noneMatch(name -> file.mayLackBytes(name, isRemote()))
        && old.texts(TableIndex.COLUMNS).stream().noneMatch(isWrapped);
  }

  /** Reads lists until they would take that many bytes. */
  TableIndex index(long listBytes) throws IOException {
    Optional<String> media = findMedia();
    boolean hasBytes = media.isPresent() && typeOf(media.get()).hasBytes();
    if (hasBytes) {
      addBytes(media.get(), true);
    } else if (media.isPresent()) {
      readRows(media.get(), (path, row) -> skipped.set(row, isBlank(path)));
    }
    Map<String, List<String>> names = new LinkedHashMap<>();
    Stream.of(TableIndex.COLUMNS, TableIndex.UNREAD)
        .forEach(entry -> names.put(entry, new ArrayList<>()));
    long left = listBytes;
    for (String name : columns.keySet()) {
      if (hasBytes && name.equals(media.get())) {
        continue;
      }
      String entry = entryOf(name, left);
      names.computeIfAbsent(entry, _ -> new ArrayList<>()).add(name);
      if (entry.equals(TableIndex.COLUMNS)) {
        left -= listBytesOf(name);
        add(name);
      }
    }
    names.forEach(index::with);
    index
        .with(hasBytes ? TableIndex.MEDIA : TableIndex.MEDIA_PATHS, media.stream().toList())
        .with(TableIndex.ROWS, groups.stream().mapToLong(RowGroupSize::rows).toArray())
        .with(TableIndex.BYTES, groups.stream().mapToLong(RowGroupSize::bytes).toArray())
        .with(TableIndex.SKIPPED, skipped.stream().asLongStream().toArray());
    return new TableIndex(blob, index);
  }

  private Optional<String> findMedia() throws IOException {
    List<String> binary = having(ColumnType::hasBytes);
    List<String> texts = having(ColumnType.of(Kind.TEXT)::equals);
    Optional<String> chosen = context.mediaColumn();
    if (chosen.isPresent() && !binary.contains(chosen.get()) && !texts.contains(chosen.get())) {
      throw new BatchbusException(
          Printable.of(
              "%s has no column \"%s\" of bytes or paths. It has: %s"
                  .formatted(blob, chosen.get(), String.join(", ", columns.keySet()))));
    }
    MediaType type = context.mediaType();
    if (chosen.isPresent() || !binary.isEmpty()) {
      Stream<String> marked =
          binary.stream()
              .filter(name -> features.holds(name, type))
              .sorted(
                  Comparator.comparing((String name) -> !type.columns().contains(name))
                      .thenComparing(PathResolver::holdsTargets));
      Stream<String> named = Stream.concat(type.columns().stream(), type.suffixes().stream());
      return chosen.or(() -> Stream.concat(marked, named.filter(binary::contains)).findFirst());
    }
    List<String> paths = new ArrayList<>();
    for (String name : texts) {
      if (namesFiles(name)) {
        paths.add(name);
      }
    }
    return paths.size() > 1 ? Optional.of(likeliestOf(paths)) : paths.stream().findFirst();
  }

  private boolean namesFiles(String column) throws IOException {
    List<String> first = new ArrayList<>();
    Consumer<@Nullable Object> probe =
        text -> {
          if (first.size() < PROBES && !isBlank(text)) {
            first.add(Blob.shown(String.valueOf(text).strip()));
          }
        };
    if (groups.size() > 1) {
      file.readFirstGroup(column, probe);
    }
    if (first.isEmpty()) {
      readSamples(column, probe);
    }
    return 2 * first.stream().filter(context.mediaType()::isFile).count() > first.size();
  }

  private String likeliestOf(List<String> paths) {
    return PathResolver.COLUMNS.stream()
        .filter(paths::contains)
        .findFirst()
        .orElseThrow(
            () ->
                new BatchbusException(
                    Printable.of(
                        "the columns %s of %s all name %ss. Choose one with --media-column"
                            .formatted(
                                String.join(", ", paths), blob, context.mediaType().noun()))));
  }

  /** Returns which of the index's lists of names a column belongs in. */
  private String entryOf(String name, long listBytesLeft) {
    ColumnType type = typeOf(name);
    if (type.kind() == Kind.OTHER) {
      return TableIndex.UNREAD;
    }
    boolean mayBeLabel =
        context.labelColumn().map(name::equals).orElse(Table.LABEL_NAMES.contains(name))
            || !features.classes(name).isEmpty();
    long values = type.depth() > 0 ? file.countValues(name) : 0;
    if (!mayBeLabel && values > MANY_VALUES && type.kind() == Kind.TEXT) {
      return TableIndex.TEXT_LISTS;
    }
    return listBytesOf(name) > listBytesLeft ? TableIndex.LARGE : TableIndex.COLUMNS;
  }

  private long listBytesOf(String name) {
    ColumnType type = typeOf(name);
    return type.depth() > 0 ? file.countValues(name) * (isFloats(type) ? 4 : 8) : 0;
  }

  private static boolean isFloats(ColumnType type) {
    return type.depth() > 0 && type.kind() == Kind.NUMBER && type.element() != ElementType.FLOAT64;
  }

  private void add(String name) throws IOException {
    ColumnType type = typeOf(name);
    index.with(TableIndex.CLASSES + name, features.classes(name));
    if (type.hasBytes()) {
      addBytes(name, false);
      return;
    }
    ColumnBuilder items =
        switch (type.kind()) {
          case WHOLE -> ColumnBuilder.longs();
          case NUMBER -> isFloats(type) ? ColumnBuilder.floats() : ColumnBuilder.doubles();
          default -> ColumnBuilder.texts();
        };
    ColumnBuilder values = inLists(items, type.depth());
    boolean[] overflows = {false};
    readSamples(
        name,
        value -> {
          overflows[0] |= type.kind() == Kind.WHOLE && isTooLarge(value);
          values.add(value);
        });
    ColumnBuilder exact = overflows[0] ? inLists(ColumnBuilder.texts(), type.depth()) : values;
    if (overflows[0]) {
      readSamples(name, exact::add);
    }
    index.with(TableIndex.VALUES + name, exact.build());
  }

  private static ColumnBuilder inLists(ColumnBuilder items, int depth) {
    return depth == 0 ? items : ColumnBuilder.listsOf(inLists(items, depth - 1));
  }

  private static boolean isTooLarge(@Nullable Object value) {
    return value instanceof List<?> items
        ? items.stream().anyMatch(TableIndexer::isTooLarge)
        : value instanceof BigInteger;
  }

  /** Saves the paths of the rows that have no bytes. Media that has neither makes no sample. */
  private void addBytes(String name, boolean isMedia) throws IOException {
    BitSet lacking = new BitSet();
    if (isMedia) {
      lacking.or(file.rowsWithoutBytes(name, isRemote()));
      skipped.or(lacking);
    } else {
      long[] longest = {0};
      readRows(
          name,
          (value, row) -> {
            lacking.set(row, value == null);
            longest[0] = Math.max(longest[0], value instanceof Long length ? length : 0);
          });
      index.with(TableIndex.LONGEST + name, longest);
    }
    if (lacking.isEmpty() || typeOf(name).kind() != Kind.FILE) {
      return;
    }
    ColumnBuilder paths = ColumnBuilder.texts();
    Rows each =
        new Rows(
            (path, row) -> {
              boolean isUsed = lacking.get(row) && !isBlank(path);
              if (isMedia && isUsed) {
                skipped.clear(row);
              }
              if (!skipped.get(row)) {
                paths.add(isUsed ? path : null);
              }
            });
    file.readPaths(name, each);
    each.requireAll();
    index.with(TableIndex.PATHS + name, paths.build());
  }

  private boolean isRemote() {
    return Storage.isRemote(blob.name());
  }

  private static boolean isBlank(@Nullable Object text) {
    return text == null || text.toString().isBlank();
  }

  private ColumnType typeOf(String name) {
    return Objects.requireNonNull(columns.get(name));
  }

  private List<String> having(Predicate<ColumnType> test) {
    return columns.keySet().stream().filter(name -> test.test(typeOf(name))).toList();
  }

  private void readSamples(String name, Consumer<@Nullable Object> each) throws IOException {
    readRows(
        name,
        (value, row) -> {
          if (!skipped.get(row)) {
            each.accept(value);
          }
        });
  }

  private void readRows(String name, RowAction action) throws IOException {
    Rows each = new Rows(action);
    if (rows > 0) {
      file.read(name, each);
    }
    each.requireAll();
  }

  private interface RowAction {
    void accept(@Nullable Object value, int row);
  }

  /** Numbers a column's values. One too many or too few would shift them against the others. */
  private final class Rows implements Consumer<@Nullable Object> {
    private final RowAction action;
    private int next;

    Rows(RowAction action) {
      this.action = action;
    }

    @Override
    public void accept(@Nullable Object value) {
      action.accept(value, Objects.checkIndex(next++, rows));
    }

    void requireAll() throws IOException {
      if (next < rows) {
        throw new IOException("a column has %d of its %d rows".formatted(next, rows));
      }
    }
  }
}
