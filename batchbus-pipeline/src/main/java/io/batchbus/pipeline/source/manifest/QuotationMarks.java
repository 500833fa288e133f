package io.batchbus.pipeline.source.manifest;

import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Tells from how a file uses quotation marks whether they are text, or enclose cells. */
final class QuotationMarks {
  /** How many cells of each column are enclosed as CSV does it. */
  private final Map<Integer, Integer> enclosed = new HashMap<>();

  private boolean inHeader;

  /** As in: "Yes" she said */
  private boolean endsEarly;

  /** As in: "Never closed */
  private boolean staysOpen;

  /** As in: say "hi". A program that encloses cells would have enclosed that one. */
  private boolean startsLate;

  /** As in: "say ""hi""" */
  private boolean isDoubled;

  /** As in: "Yes". Programs enclose only cells with a quote or a separator, or else all. */
  private boolean isNeedless;

  void seeHeader(String line) {
    inHeader = line.contains("\"");
  }

  /** Takes a line, split at every separator. Returns whether one of its cells stays open. */
  boolean see(List<String> cells) {
    boolean isOpen = false;
    for (int column = 0; column < cells.size(); column++) {
      String cell = cells.get(column).strip();
      if (!cell.startsWith("\"")) {
        startsLate |= cell.contains("\"");
        continue;
      }
      String rest = cell.substring(1).replace("\"\"", "");
      int end = rest.indexOf('"');
      isOpen |= end < 0;
      endsEarly |= end >= 0 && end < rest.length() - 1;
      if (end >= 0 && end == rest.length() - 1) {
        enclosed.merge(column, 1, Integer::sum);
        boolean hasQuotes = rest.length() < cell.length() - 1;
        isDoubled |= hasQuotes;
        isNeedless |= !hasQuotes && end > 0 && !rest.contains(",") && !rest.contains(";");
      }
    }
    staysOpen |= isOpen;
    return isOpen;
  }

  boolean encloseNoCell() {
    return enclosed.isEmpty() && !inHeader;
  }

  boolean mayEncloseCells() {
    return !endsEarly && (staysOpen || !enclosed.isEmpty());
  }

  /** Call this once every line has been seen, and has proved to be a row. */
  boolean areText(int rows) {
    if (endsEarly || staysOpen || enclosed.isEmpty()) {
      return !inHeader || enclosed.isEmpty();
    }
    boolean enclosesAll = inHeader || (rows > 1 && enclosed.containsValue(rows));
    return !enclosesAll && (startsLate || (isNeedless && !isDoubled));
  }
}
