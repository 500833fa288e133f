package io.batchbus.pipeline.source.manifest;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.Labels;
import io.batchbus.pipeline.source.catalog.PackedTexts;
import io.batchbus.pipeline.storage.Storage;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.Reader;
import java.io.UncheckedIOException;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Predicate;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import org.apache.commons.csv.CSVException;
import org.apache.commons.csv.CSVParser;
import org.apache.commons.csv.CSVRecord;

/**
 * Reads the rows of CSV and its relatives. In some such files quotation marks enclose cells, and in
 * others they are text, as in Common Voice's. It tries the reading that is usual for the separator,
 * and reads the file again in the other way if that does not fit all of it.
 */
final class CsvReader {
  private static final Pattern LABEL = Pattern.compile("-?\\d{1,9}|\\p{L}[\\p{L}\\p{N}_-]*");

  /** In a list of over so many rows, some labels repeat. */
  private static final int FEW_ROWS = 100;

  private final ManifestText file;
  private final CsvHeader header;
  private final List<String> names;
  private final String separator;
  private final Pattern splitter;
  private final Predicate<String> namesFile;

  /** The predicate tells whether a cell names a sample. */
  CsvReader(ManifestText file, CsvHeader header, Predicate<String> namesFile) {
    this.file = file;
    this.header = header;
    this.namesFile = namesFile;
    names = header.names();
    separator = String.valueOf(header.separator());
    splitter = Pattern.compile(separator.equals(" ") ? " +" : Pattern.quote(separator));
  }

  ManifestCells read(Reader text) throws IOException {
    for (String name : names) {
      if (!name.isEmpty() && names.indexOf(name) != names.lastIndexOf(name)) {
        throw new ManifestCells(file)
            .error(header.line(), "has the column \"%s\" twice. Rename one".formatted(name));
      }
    }
    boolean isUsuallyQuoted = separator.equals(",") || separator.equals(";");
    ManifestCells rows = isUsuallyQuoted ? preferQuoted(text) : preferLiteral(text);
    rows.hasDecimalCommas = separator.equals(";");
    rows.hasHeader = header.line() > 0;
    if (!rows.hasHeader && rows.columns.containsKey(CsvHeader.SECOND_COLUMN)) {
      rows.columns.put("label", requireLabels(rows.columns.remove(CsvHeader.SECOND_COLUMN)));
    }
    return rows;
  }

  /** Without a header, it could as well hold lengths, captions or the paths of masks. */
  private PackedTexts requireLabels(PackedTexts cells) {
    int some = Math.min(cells.size(), 1000 * FEW_ROWS);
    if (!cells.stream()
            .allMatch(cell -> cell == null || cell.isEmpty() || LABEL.matcher(cell).matches())
        || (some > FEW_ROWS && cells.stream().limit(some).distinct().count() > 0.9 * some)) {
      throw new BatchbusException(
          "%s has no header, and its second column does not look like labels. Add a first line that names the columns, such as \"path\" and \"label\" or \"caption\""
              .formatted(file));
    }
    return cells;
  }

  private ManifestCells preferQuoted(Reader text) throws IOException {
    try {
      return quoted(text);
    } catch (BatchbusException notQuoted) {
      if (!(notQuoted.getCause() instanceof CSVException)) {
        throw notQuoted; // It is well-formed, so nothing says that its marks are text.
      }
      QuotationMarks marks = new QuotationMarks();
      try (Reader again = file.open()) {
        ManifestCells rows = literal(again, marks);
        if (marks.encloseNoCell()) {
          return rows;
        }
      } catch (BatchbusException e) {
        notQuoted.addSuppressed(e);
      }
      throw notQuoted;
    }
  }

  private ManifestCells preferLiteral(Reader text) throws IOException {
    QuotationMarks marks = new QuotationMarks();
    try {
      ManifestCells rows = literal(text, marks);
      if (marks.areText(rows.count())) {
        return rows;
      }
    } catch (BatchbusException e) {
      if (!marks.mayEncloseCells()) {
        throw e;
      }
    }
    try (Reader again = file.open()) {
      return quoted(again);
    }
  }

  /** Takes each line as a row, and quotation marks as text. */
  private ManifestCells literal(Reader text, QuotationMarks marks) throws IOException {
    ManifestCells rows = new ManifestCells(file);
    BufferedReader lines = new BufferedReader(text);
    boolean wasOpen = false;
    long number = 0;
    for (String line; (line = lines.readLine()) != null; ) {
      if (++number == header.line()) {
        marks.seeHeader(line);
      }
      if (number <= header.line() || line.isBlank()) {
        continue;
      }
      List<String> cells = split(line);
      boolean isOpen = marks.see(cells);
      if ((isOpen || wasOpen) && cells.size() < names.size()) {
        throw rows.error(number, "has too few cells, and a quote that is not closed");
      }
      if (isOpen && isAtEnd(lines) && file.waitsAt().test(number)) {
        break;
      }
      wasOpen = isOpen;
      add(cells, number, rows);
    }
    return rows;
  }

  private static boolean isAtEnd(BufferedReader lines) throws IOException {
    lines.mark(2);
    boolean isAtEnd = lines.read() < 0;
    lines.reset();
    return isAtEnd;
  }

  private List<String> split(String line) {
    if (!separator.equals(" ")) {
      return List.of(splitter.split(line, -1));
    }
    List<String> pair = CsvHeader.splitOffLast(line.strip(), ' ', namesFile);
    return names.size() == 2 && pair.size() == 2 ? pair : List.of(splitter.split(line.strip(), -1));
  }

  private ManifestCells quoted(Reader text) throws IOException {
    ManifestCells rows = new ManifestCells(file);
    BufferedReader lines = new BufferedReader(text);
    for (long line = 0; line < header.line(); line++) {
      lines.readLine();
    }
    long line = header.line() + 1;
    try (CSVParser parser = CsvHeader.formatOf(header.separator()).get().parse(lines)) {
      for (CSVRecord record : parser) {
        List<String> cells = CsvHeader.cellsOf(record, header.separator());
        if (holdsOtherRows(cells)) {
          throw rows.error(
              line,
              "has a quote that is not closed before the next row. Put cells with quotes in quotes, and double those");
        }
        add(cells, line, rows);
        line = header.line() + parser.getCurrentLineNumber() + 1;
      }
    } catch (UncheckedIOException e) {
      if (e.getCause() instanceof CSVException cause) {
        if (String.valueOf(cause.getMessage()).contains("EOF reached")
            && file.waitsAt().test(line)) {
          return rows;
        }
        throw new BatchbusException(
            "%s, line %d, has a quote that is not closed at the end of its cell. Put cells with quotes in quotes, and double those"
                .formatted(file, line),
            cause);
      }
      throw e.getCause();
    }
    return rows;
  }

  /** Several of its lines are whole rows, each with a path or each with a URL in one column. */
  private boolean holdsOtherRows(List<String> cells) {
    if (cells.stream().noneMatch(cell -> cell.indexOf('\n') >= 0 || cell.indexOf('\r') >= 0)) {
      return false;
    }
    List<List<String>> lines =
        String.join(separator, cells)
            .lines()
            .map(this::split)
            .filter(line -> line.size() >= Math.max(names.size(), cells.size()))
            .toList();
    Predicate<String> isUrl = cell -> Storage.isRemote(cell.strip());
    for (Predicate<String> isPath : List.of(isUrl, namesFile.and(isUrl.negate()))) {
      if (IntStream.range(0, names.size())
          .anyMatch(
              column -> lines.stream().filter(line -> isPath.test(line.get(column))).count() > 1)) {
        return true;
      }
    }
    return false;
  }

  private void add(List<String> cells, long line, ManifestCells rows) {
    if (cells.stream().allMatch(cell -> Labels.normalize(cell).isEmpty())) {
      return;
    }
    if (header.line() == 0
        ? CsvHeader.isComment(cells.getFirst() + (cells.size() > 1 ? " ." : ""))
        : ManifestCells.nameOf(cells.getFirst()).equals(names.getFirst())
            && CsvHeader.namesIn(cells).equals(names)) {
      return; // It is a comment, or the header of a file that was appended.
    }
    if (cells.stream().skip(names.size()).anyMatch(cell -> !cell.isBlank())) {
      throw rows.error(
          line,
          "has %d cells, and the %s %d. Put a cell that holds the separator in quotes"
              .formatted(cells.size(), header.line() == 0 ? "first row" : "header", names.size()));
    }
    Map<String, String> named = new LinkedHashMap<>();
    for (int i = 0; i < names.size(); i++) {
      if (!names.get(i).isEmpty()) { // pandas writes its own row numbers under no name.
        named.put(names.get(i), i < cells.size() ? cells.get(i).strip().replace("\r\n", "\n") : "");
      }
    }
    rows.add(line, named);
  }
}
