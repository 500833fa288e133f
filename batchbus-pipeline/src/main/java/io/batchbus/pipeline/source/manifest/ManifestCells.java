package io.batchbus.pipeline.source.manifest;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.Labels;
import io.batchbus.pipeline.source.catalog.PackedTexts;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.util.Arrays;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;

/** The cells of one manifest, column by column, before anything is known of their types. */
final class ManifestCells {
  static final int MAX_ROWS = 50_000_000;
  private static final int MAX_COLUMNS = 1000;
  private static final Pattern GAPS = Pattern.compile("[\\s-]+");

  final ManifestText file;

  final Map<String, PackedTexts> columns = new LinkedHashMap<>();

  /** The columns that the format itself says are text. */
  final Set<String> quoted = new HashSet<>();

  /** The columns in which the format itself has lists. Their cells are JSON. */
  final Set<String> lists = new HashSet<>();

  boolean hasDecimalCommas;

  /** Whether the file itself names the columns. */
  boolean hasHeader = true;

  private int[] lines = new int[16];
  private int count;

  ManifestCells(ManifestText file) {
    this.file = file;
  }

  /** Returns a column's name as its field is called. */
  static String nameOf(String header) {
    return GAPS.matcher(Labels.normalize(header).toLowerCase(Locale.ROOT)).replaceAll("_");
  }

  void add(long line, Map<String, String> cells) {
    for (String name : cells.keySet()) {
      if (count == MAX_ROWS || (columns.size() == MAX_COLUMNS && !columns.containsKey(name))) {
        throw error(
            line,
            "is past the limits of %s rows and %s columns"
                .formatted(Units.count(MAX_ROWS), Units.count(MAX_COLUMNS)));
      }
      PackedTexts column = columns.computeIfAbsent(name, _ -> new PackedTexts());
      while (column.size() < count) {
        column.add(null);
      }
    }
    columns.forEach((name, values) -> values.add(cells.get(name)));
    lines = count < lines.length ? lines : Arrays.copyOf(lines, count + count / 2);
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
