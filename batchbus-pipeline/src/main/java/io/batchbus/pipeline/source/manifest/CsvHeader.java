package io.batchbus.pipeline.source.manifest;

import io.batchbus.BatchbusException;
import java.io.IOException;
import java.io.Reader;
import java.io.StringReader;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.apache.commons.csv.CSVFormat;
import org.apache.commons.csv.CSVParser;
import org.apache.commons.csv.CSVRecord;

/**
 * The row that names a table's columns. It also tells the separator.
 *
 * @param line where it ends; 0 if the file has none, and its columns are known by their places
 * @param isNamed whether one of the names is that of a column of paths
 */
record CsvHeader(char separator, long line, List<String> names, boolean isNamed) {
  /** The second column of a file without a header, until all its cells have been seen. */
  static final String SECOND_COLUMN = "second";

  private static final List<Character> SEPARATORS = List.of(',', ';', '\t', '|');
  private static final int MAX_TITLE_ROWS = 50;

  /** The head is the start of the text. The predicate tells whether a cell names a sample. */
  static CsvHeader find(
      String head, List<String> pathColumns, Predicate<String> namesFile, String file) {
    String first = head.lines().filter(line -> !isComment(line)).findFirst().orElse("").strip();
    return SEPARATORS.stream()
        .flatMap(separator -> above(head, separator, pathColumns, namesFile).stream())
        .max(Comparator.comparing(CsvHeader::isNamed).thenComparingInt(found -> found.names.size()))
        .or(() -> absent(first, namesFile))
        .or(() -> above(head, ' ', pathColumns, namesFile).filter(CsvHeader::isNamed))
        .or(() -> aboveIds(head))
        .or(() -> aboveOneColumn(head))
        .orElseThrow(
            () ->
                new BatchbusException(
                    file
                        + " has no header with a column of paths. Add a first line that names the columns, and call that one \"path\" or name it with --media-column"));
  }

  static boolean isComment(String line) {
    return line.isBlank() || line.equals("#") || line.startsWith("# ");
  }

  /** Finds a row that names a path column, or else the row above the first that names a file. */
  private static Optional<CsvHeader> above(
      String head, char separator, List<String> pathColumns, Predicate<String> namesFile) {
    CsvHeader above = null;
    try (CSVParser parser = lenient(head, separator)) {
      for (CSVRecord record :
          (Iterable<CSVRecord>) parser.stream().limit(MAX_TITLE_ROWS)::iterator) {
        List<String> names = namesIn(cellsOf(record, separator));
        if (names.stream().anyMatch(namesFile)) {
          return Optional.ofNullable(above)
              .filter(row -> row.isNamed() || row.names().size() >= Math.max(2, names.size()));
        }
        boolean isNamed = names.stream().anyMatch(pathColumns::contains);
        CsvHeader row = new CsvHeader(separator, parser.getCurrentLineNumber(), names, isNamed);
        // A title of one cell may be a word such as "Image".
        if (isNamed && names.size() > 1) {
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
    return Optional.ofNullable(above).filter(CsvHeader::isNamed);
  }

  /** Knows the usual lists without a header: paths, "path label", and LJSpeech's "id|text|text". */
  private static Optional<CsvHeader> absent(String first, Predicate<String> namesFile) {
    List<String> piped = List.of(first.split("\\|", -1));
    if (piped.size() > 1
        && (namesFile.test(piped.getFirst()) || piped.getFirst().matches(".*\\d.*"))) {
      List<String> names =
          piped.size() == 2
              ? List.of("path", piped.get(1).matches("\\d+") ? SECOND_COLUMN : "text")
              : piped.get(1).matches("\\d+")
                  ? List.of("path", "speaker", "text")
                  : List.of("path", "text", "normalized_text");
      return Optional.of(new CsvHeader('|', 0, names, true)).filter(_ -> piped.size() <= 3);
    }
    for (char separator : List.of('\t', ',', ';', ' ')) {
      List<String> cells = splitOffLast(first, separator, namesFile);
      if (cells.size() == 2) {
        return Optional.of(new CsvHeader(separator, 0, List.of("path", SECOND_COLUMN), true));
      }
    }
    return Optional.of(new CsvHeader('\t', 0, List.of("path"), true))
        .filter(_ -> namesFile.test(first) && !first.matches("(?s).*[\t,;].*|\\S+ \\S*/.*"));
  }

  /** Returns a path, which may hold the separator, and the cell after it; or else the line. */
  static List<String> splitOffLast(String line, char separator, Predicate<String> namesFile) {
    int end = line.lastIndexOf(separator);
    return end > 0 && namesFile.test(line.substring(0, end).replace("\"", ""))
        ? List.of(line.substring(0, end), line.substring(end + 1))
        : List.of(line);
  }

  /** Takes the first row of words, in a table whose files may be named without their suffix. */
  private static Optional<CsvHeader> aboveIds(String head) {
    List<CsvHeader> found = new ArrayList<>();
    for (char separator : SEPARATORS) {
      try (CSVParser parser = lenient(head, separator)) {
        parser.stream()
            .limit(MAX_TITLE_ROWS)
            .map(
                record ->
                    new CsvHeader(
                        separator, parser.getCurrentLineNumber(), namesIn(record.toList()), false))
            .filter(row -> row.names.size() > 1)
            .findFirst()
            .filter(
                row ->
                    row.names.stream()
                        .noneMatch(name -> name.matches("[\\d._]+|.*\\.\\w{2,4}(#.*)?")))
            .filter(
                row -> head.lines().skip(row.line).anyMatch(line -> line.indexOf(separator) >= 0))
            .ifPresent(found::add);
      } catch (IOException | UncheckedIOException _) {
        // It is no table with that separator.
      }
    }
    return found.stream().max(Comparator.comparingInt(row -> row.names.size()));
  }

  /** Kaggle's test.csv often has nothing but ids. */
  private static Optional<CsvHeader> aboveOneColumn(String head) {
    return head.lines()
        .findFirst()
        .map(ManifestCells::nameOf)
        .filter(name -> name.matches("[a-z_]+") && PathColumn.mayBeIds(name))
        .filter(_ -> head.lines().noneMatch(line -> line.matches(".*[ ,;\t|].*")))
        .map(name -> new CsvHeader(',', 1, List.of(name), false));
  }

  static List<String> namesIn(List<String> cells) {
    List<String> names = new ArrayList<>(cells.stream().map(ManifestCells::nameOf).toList());
    while (!names.isEmpty() && names.getLast().isEmpty()) {
      names.removeLast();
    }
    return names;
  }

  /** Several spaces in a row are one separator. */
  static List<String> cellsOf(CSVRecord record, char separator) {
    return separator == ' '
        ? Stream.of(record.values()).filter(cell -> !cell.isEmpty()).toList()
        : List.of(record.values());
  }

  private static CSVParser lenient(String head, char separator) throws IOException {
    Reader text = new StringReader(head);
    return formatOf(separator).setTrailingData(true).setLenientEof(true).get().parse(text);
  }

  static CSVFormat.Builder formatOf(char separator) {
    return CSVFormat.DEFAULT
        .builder()
        .setDelimiter(separator)
        .setIgnoreSurroundingSpaces(!Character.isWhitespace(separator))
        .setIgnoreEmptyLines(false);
  }
}
