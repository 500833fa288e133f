package io.batchbus.pipeline.source.manifest;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.Labels;
import io.batchbus.text.Printable;
import java.io.IOException;
import java.io.Reader;
import java.io.StringReader;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Predicate;
import java.util.regex.Pattern;
import org.apache.commons.csv.CSVException;
import org.apache.commons.csv.CSVFormat;
import org.apache.commons.csv.CSVParser;
import org.apache.commons.csv.CSVRecord;

/** Reads CSV and its relatives. The header tells the separator, and where the table starts. */
final class CsvReader {
  private static final String SEPARATORS = ",;\t|";
  private static final int MAX_TITLE_ROWS = 50;

  /** A line that has a file's name or a URL as one of its cells. */
  private static final Predicate<String> EMBEDDED_ROW =
      Pattern.compile(
              "(?i)(\\n|[,;\\t|])(https?://|[^\\s,;|]*\\.(jpe?g|png|webp|bmp|gif|tiff?)\\s*([,;\\t|\\n]|$))")
          .asPredicate();

  private record Header(char separator, long record, List<String> names, boolean isNamed) {}

  private CsvReader() {}

  /** The head is the start of the text. The predicate tells whether a cell names a sample. */
  static void read(
      Reader text,
      String head,
      List<String> pathColumns,
      Predicate<String> namesFile,
      ManifestCells rows)
      throws IOException {
    Header header =
        SEPARATORS
            .chars()
            .mapToObj(separator -> findHeader(head, (char) separator, pathColumns, namesFile))
            .flatMap(Optional::stream)
            .max(
                Comparator.comparing(Header::isNamed)
                    .thenComparingInt(found -> found.names().size()))
            .orElseThrow(
                () ->
                    new BatchbusException(
                        rows.file
                            + " has no header with a column of paths. Call that column \"path\", or name it with --media-column"));
    List<String> names = header.names();
    for (String name : names) {
      if (!name.isEmpty() && names.indexOf(name) != names.lastIndexOf(name)) {
        throw rows.error(
            header.record(), "has the column \"%s\" twice. Rename one".formatted(name));
      }
    }
    try (CSVParser parser = parse(text, header.separator())) {
      try {
        for (CSVRecord record : parser) {
          if (record.getRecordNumber() > header.record()) {
            add(record.toList(), names, parser.getCurrentLineNumber(), rows);
          }
        }
      } catch (UncheckedIOException e) {
        if (e.getCause() instanceof CSVException) {
          throw new BatchbusException(
              "%s has a quote that is not closed: %s"
                  .formatted(rows.file, Printable.of(String.valueOf(e.getCause().getMessage()))),
              e);
        }
        throw e.getCause();
      }
    }
  }

  private static void add(List<String> cells, List<String> names, long line, ManifestCells rows) {
    if (cells.stream().allMatch(cell -> Labels.normalize(cell).isEmpty())
        || (ManifestCells.nameOf(cells.getFirst()).equals(names.getFirst())
            && namesIn(cells).equals(names))) {
      return; // It is empty, or the header of a file that was appended.
    }
    if (cells.stream().skip(names.size()).anyMatch(cell -> !cell.isBlank())) {
      throw rows.error(
          line,
          "has %d cells, and the header %d. Put a cell that holds the separator in quotes"
              .formatted(cells.size(), names.size()));
    }
    if (cells.stream().anyMatch(cell -> cell.indexOf('\n') >= 0 && EMBEDDED_ROW.test(cell))) {
      throw rows.error(
          line,
          "ends a cell that holds other rows, since a quote before it is not closed. Put cells with quotes in quotes, and double those");
    }
    Map<String, String> named = new LinkedHashMap<>();
    for (int i = 0; i < names.size(); i++) {
      if (!names.get(i).isEmpty()) { // pandas writes its own row numbers under no name.
        named.put(names.get(i), i < cells.size() ? cells.get(i).strip().replace("\r\n", "\n") : "");
      }
    }
    rows.add(line, named);
  }

  private static List<String> namesIn(List<String> cells) {
    List<String> names = new ArrayList<>(cells.stream().map(ManifestCells::nameOf).toList());
    while (!names.isEmpty() && names.getLast().isEmpty()) {
      names.removeLast();
    }
    return names;
  }

  /** Finds a row that names a path column, or else the row above the first that names a file. */
  private static Optional<Header> findHeader(
      String head, char separator, List<String> pathColumns, Predicate<String> namesFile) {
    Header above = null;
    try (CSVParser parser = parse(new StringReader(head), separator)) {
      for (CSVRecord record :
          (Iterable<CSVRecord>) parser.stream().limit(MAX_TITLE_ROWS)::iterator) {
        List<String> names = namesIn(record.toList());
        if (names.stream().anyMatch(namesFile)) {
          return Optional.ofNullable(above)
              .filter(row -> row.isNamed() || row.names().size() >= Math.max(2, names.size()));
        }
        Header row =
            new Header(
                separator,
                record.getRecordNumber(),
                names,
                names.stream().anyMatch(pathColumns::contains));
        // A title of one cell may be a word such as "Image".
        if (row.isNamed() && names.size() > 1) {
          return Optional.of(row);
        }
        above =
            names.isEmpty() || (above != null && above.isNamed() && names.size() == 1)
                ? above
                : row;
      }
    } catch (IOException | UncheckedIOException e) {
      return Optional.empty();
    }
    return Optional.ofNullable(above).filter(Header::isNamed);
  }

  private static CSVParser parse(Reader text, char separator) throws IOException {
    return CSVFormat.DEFAULT
        .builder()
        .setDelimiter(separator)
        .setIgnoreSurroundingSpaces(separator != '\t')
        .setIgnoreEmptyLines(false)
        .setTrailingData(true)
        .get()
        .parse(text);
  }
}
