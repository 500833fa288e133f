package io.batchbus.pipeline.source.keyed;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.Column;
import io.batchbus.pipeline.source.catalog.ColumnTable;
import io.batchbus.pipeline.source.catalog.Examples;
import io.batchbus.pipeline.storage.FileNames;
import io.batchbus.text.Printable;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.IntPredicate;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/** The files of one shard or folder, grouped into samples. Its table is a shard's saved index. */
public final class KeyedFiles {
  static final String LABEL = "cls";
  static final int MAX_FIELDS = 100;

  private static final int MAX_LABEL_BYTES = 1024;

  /** Starts the names of a field's columns: where its files are, and their sizes or -1. */
  private static final String OFFSETS = "offsets of ";

  private static final String SIZES = "sizes of ";
  private static final Set<String> TEXT_SUFFIXES =
      Set.of("txt", "text", "transcript", "caption", "json", "jsn", "cls2", "id", "index", LABEL);

  /**
   * A file, before it is grouped.
   *
   * @param offset where its content starts in a shard, or its number in a folder's listing
   * @param label its content, if it is a label
   */
  public record File(KeyGrouping.Name name, long offset, long size, @Nullable String label) {}

  /** One of a sample's files. */
  public record Member(int sample, String field, long offset, long size) {}

  private final Object container;
  private final ColumnTable table;
  private final List<String> keys;
  private final List<String> fields;

  /** The container names the shard or folder in messages. */
  public KeyedFiles(Object container, ColumnTable table) {
    this.container = container;
    this.table = table;
    keys = table.texts("keys");
    fields = table.texts("fields");
  }

  public static boolean isText(String name) {
    return TEXT_SUFFIXES.contains(FileNames.suffix(name));
  }

  /** Returns whether a file's content is needed as its {@link File#label}. */
  public static boolean isLabel(KeyGrouping.Name name, long size) {
    return name.suffix().equalsIgnoreCase(LABEL) && size <= MAX_LABEL_BYTES;
  }

  /** Returns the table of those files. The samples are in the order of their first files. */
  public static ColumnTable group(Object container, List<File> files) {
    List<KeyGrouping.Name> names = KeyGrouping.regroup(files.stream().map(File::name).toList());
    Map<String, Integer> samples = new LinkedHashMap<>();
    names.forEach(name -> samples.putIfAbsent(name.key(), samples.size()));
    List<String> fields = names.stream().map(KeyGrouping.Name::field).distinct().toList();
    if (fields.size() > MAX_FIELDS) {
      throw new BatchbusException(
          "%s has %s, and the limit is %d. Pack it anew"
              .formatted(container, Examples.of(fields, "field"), MAX_FIELDS));
    }
    List<@Nullable String> labels =
        new ArrayList<>(Collections.<@Nullable String>nCopies(samples.size(), null));
    ColumnTable table = new ColumnTable().with("keys", List.copyOf(samples.keySet()));
    for (String field : fields) {
      table.with(OFFSETS + field, new long[samples.size()]);
      table.with(SIZES + field, LongStream.generate(() -> -1).limit(samples.size()).toArray());
    }
    for (int number = 0; number < files.size(); number++) {
      File file = files.get(number);
      String key = names.get(number).key();
      String field = names.get(number).field();
      int sample = Objects.requireNonNull(samples.get(key));
      if (table.integers(SIZES + field)[sample] >= 0) {
        throw new BatchbusException(
            "%s has %s twice. Give each sample a name of its own"
                .formatted(container, Printable.of(key + "." + field)));
      }
      table.integers(OFFSETS + field)[sample] = file.offset();
      table.integers(SIZES + field)[sample] = file.size();
      if (field.equals(LABEL)) {
        labels.set(sample, file.label());
      }
    }
    return table.with("labels", new Column.Texts(labels)).with("fields", fields);
  }

  /** Returns those samples, with the fields that any of them has. */
  public KeyedFiles select(IntPredicate isKept) {
    int[] kept = IntStream.range(0, size()).filter(isKept).toArray();
    if (kept.length == size()) {
      return this;
    }
    List<String> present =
        fields.stream().filter(field -> IntStream.of(kept).anyMatch(n -> has(n, field))).toList();
    List<@Nullable String> labels = new ArrayList<>();
    IntStream.of(kept).forEach(sample -> labels.add(labels().text(sample)));
    ColumnTable selected =
        new ColumnTable()
            .with("keys", IntStream.of(kept).mapToObj(keys::get).toList())
            .with("labels", new Column.Texts(labels))
            .with("fields", present);
    for (String field : present) {
      for (String column : List.of(OFFSETS + field, SIZES + field)) {
        long[] values = table.integers(column);
        selected.with(column, IntStream.of(kept).mapToLong(sample -> values[sample]).toArray());
      }
    }
    return new KeyedFiles(container, selected);
  }

  public int size() {
    return keys.size();
  }

  public List<String> keys() {
    return keys;
  }

  public List<String> fields() {
    return fields;
  }

  Column labels() {
    return table.get("labels");
  }

  /** Returns the size of each sample's file for that field, or -1. */
  long[] sizes(String field) {
    return table.integers(SIZES + field);
  }

  boolean has(int sample, String field) {
    return fields.contains(field) && sizes(field)[sample] >= 0;
  }

  public List<Member> members(int sample) {
    List<Member> members = new ArrayList<>(fields.size());
    for (String field : fields) {
      long size = sizes(field)[sample];
      if (size >= 0) {
        members.add(new Member(sample, field, table.integers(OFFSETS + field)[sample], size));
      }
    }
    return members;
  }

  String describe(int sample) {
    return "%s in %s".formatted(keys.get(sample), container);
  }
}
