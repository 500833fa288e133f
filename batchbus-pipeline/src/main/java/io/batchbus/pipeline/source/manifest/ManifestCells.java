package io.batchbus.pipeline.source.manifest;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.Labels;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** The cells of a manifest, column by column, before anything is known of their types. */
final class ManifestCells {
  private static final int MAX_ROWS = 50_000_000;
  private static final int MAX_COLUMNS = 1000;

  final Blob file;
  final Map<String, List<@Nullable String>> columns = new LinkedHashMap<>();

  /** The columns that the format itself says are text. */
  final Set<String> quoted = new HashSet<>();

  private int[] lines = new int[1024];
  private int count;

  ManifestCells(Blob file) {
    this.file = file;
  }

  /** Returns a column's name as its field is called. */
  static String nameOf(String header) {
    return Labels.normalize(header).toLowerCase(Locale.ROOT).replaceAll("[\\s-]+", "_");
  }

  void add(long line, Map<String, String> cells) {
    if (count == MAX_ROWS
        || columns.size() + cells.size() > 2 * MAX_COLUMNS
        || columns.size() > MAX_COLUMNS) {
      throw error(
          line,
          "is past the limits of %s rows and %s columns"
              .formatted(Units.count(MAX_ROWS), Units.count(MAX_COLUMNS)));
    }
    for (String name : cells.keySet()) {
      if (!columns.containsKey(name)) {
        columns.put(name, new ArrayList<>(Collections.<@Nullable String>nCopies(count, null)));
      }
    }
    columns.forEach((name, values) -> values.add(cells.get(name)));
    lines = count < lines.length ? lines : Arrays.copyOf(lines, 2 * count);
    lines[count++] = (int) line;
  }

  int count() {
    return count;
  }

  String where(int row) {
    return "%s, line %d,".formatted(file, lines[row]);
  }

  BatchbusException error(long line, String why) {
    return new BatchbusException("%s, line %d, %s".formatted(file, line, Printable.of(why)));
  }
}
