package io.batchbus.pipeline.source.table;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonStreamContext;
import com.fasterxml.jackson.core.JsonToken;
import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.Column;
import io.batchbus.pipeline.source.catalog.ColumnTable;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.MediaType;
import io.batchbus.pipeline.source.table.TableFile.RowGroupSize;
import io.batchbus.pipeline.source.table.TableFile.ValueType;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Decompression;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.function.IntPredicate;
import java.util.stream.DoubleStream;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Reads all of one file but the column that the recipe decodes. */
final class TableIndex {
  /** Start the names of a column's values, its class names, and the size of its longest bytes. */
  static final String VALUES = "values of ";

  static final String CLASSES = "classes of ";
  static final String LONGEST = "longest of ";

  private static final long MAX_ROWS = 50_000_000;

  private TableIndex() {}

  static ColumnTable of(TableFile file, Blob blob, ListingContext context) throws IOException {
    TableFile.Footer layout = file.layout();
    List<RowGroupSize> groups = layout.groups().stream().filter(group -> group.rows() > 0).toList();
    long rows = groups.stream().mapToLong(RowGroupSize::rows).sum();
    if (rows > MAX_ROWS
        || groups.stream()
            .anyMatch(group -> group.bytes() > Decompression.limitFor(group.storedBytes()))) {
      throw new BatchbusException(
          "%s has over %s rows, or unpacks to hundreds of times its size. Write it in smaller parts"
              .formatted(blob, Units.count(MAX_ROWS)));
    }
    Map<String, List<String>> features = features(layout.notes().getOrDefault("huggingface", "{}"));
    List<String> binary = having(layout, ValueType.BYTES);
    Optional<String> media =
        context.mediaColumn().or(() -> findMedia(binary, features, context.mediaType()));
    if (media.isPresent() && !binary.contains(media.get())) {
      throw new BatchbusException(
          Printable.of(
              "%s has no column \"%s\" of bytes. It has: %s"
                  .formatted(blob, media.get(), String.join(", ", layout.columns().keySet()))));
    }
    List<String> unread = having(layout, ValueType.OTHER);
    List<String> names =
        layout.columns().keySet().stream()
            .filter(name -> !unread.contains(name) && !Optional.of(name).equals(media))
            .toList();
    ColumnTable table =
        new ColumnTable()
            .with("media", media.stream().toList())
            .with("unread", unread)
            .with("columns", names)
            .with("rows", groups.stream().mapToLong(RowGroupSize::rows).toArray())
            .with("bytes", groups.stream().mapToLong(RowGroupSize::bytes).toArray());
    List<List<@Nullable Object>> columns =
        names.stream().<List<@Nullable Object>>map(_ -> new ArrayList<@Nullable Object>()).toList();
    if (!names.isEmpty() && rows > 0) {
      file.read(
          names,
          row -> {
            for (int i = 0; i < row.size(); i++) {
              Object value = row.get(i);
              columns
                  .get(i)
                  .add(value instanceof byte[] bytes ? Long.valueOf(bytes.length) : value);
            }
          });
    }
    for (int i = 0; i < names.size(); i++) {
      String name = names.get(i);
      add(table, name, Objects.requireNonNull(layout.columns().get(name)), columns.get(i));
      table.with(CLASSES + name, features.getOrDefault(name + "/names", List.of()));
    }
    return table;
  }

  private static Optional<String> findMedia(
      List<String> binary, Map<String, List<String>> features, MediaType mediaType) {
    Stream<String> typed =
        binary.stream()
            .filter(
                name ->
                    features.getOrDefault(name + "/_type", List.of()).stream()
                        .anyMatch(mediaType.toString()::equalsIgnoreCase));
    Stream<String> named =
        Stream.concat(mediaType.columns().stream(), mediaType.suffixes().stream());
    return Stream.concat(typed, named.filter(binary::contains)).findFirst();
  }

  private static List<String> having(TableFile.Footer layout, ValueType kind) {
    return layout.columns().keySet().stream()
        .filter(name -> layout.columns().get(name) == kind)
        .toList();
  }

  private static void add(
      ColumnTable table, String name, ValueType kind, List<@Nullable Object> values) {
    IntStream rows = IntStream.range(0, values.size());
    boolean hasGaps = kind == ValueType.WHOLE && values.contains(null);
    IntPredicate isInexact =
        row ->
            values.get(row) instanceof Long id
                && Math.abs((double) id) >= (double) Column.Doubles.MAX_EXACT;
    boolean wouldBeRounded = hasGaps && IntStream.range(0, values.size()).anyMatch(isInexact);
    if (kind == ValueType.TEXT || wouldBeRounded) {
      List<@Nullable String> texts = new ArrayList<>();
      rows.forEach(
          row -> texts.add(Optional.ofNullable(values.get(row)).map(String::valueOf).orElse(null)));
      table.with(VALUES + name, new Column.Texts(texts));
    } else if (kind == ValueType.NUMBER || hasGaps) {
      DoubleStream numbers =
          rows.mapToDouble(
              row -> values.get(row) instanceof Number n ? n.doubleValue() : Double.NaN);
      table.with(VALUES + name, new Column.Doubles(numbers.toArray()));
    } else {
      LongStream integers =
          rows.mapToLong(row -> values.get(row) instanceof Long number ? number : 0);
      if (kind == ValueType.WHOLE) {
        table.with(VALUES + name, integers.toArray());
      } else {
        table.with(LONGEST + name, integers.max().orElse(0));
      }
    }
  }

  /** Returns the texts under info.features of Hugging Face's note, by "column/key". */
  private static Map<String, List<String>> features(String json) throws IOException {
    Map<String, List<String>> found = new HashMap<>();
    try (JsonParser parser = new JsonFactory().createParser(json)) {
      for (JsonToken token; (token = parser.nextToken()) != null; ) {
        List<String> path = new ArrayList<>();
        for (JsonStreamContext place = parser.getParsingContext();
            place != null;
            place = place.getParent()) {
          if (place.hasCurrentName()) {
            path.addFirst(place.getCurrentName());
          }
        }
        if (token == JsonToken.VALUE_STRING && path.size() == 4 && path.get(1).equals("features")) {
          found
              .computeIfAbsent(path.get(2) + "/" + path.get(3), _ -> new ArrayList<>())
              .add(parser.getText());
        }
      }
    }
    return found;
  }
}
