package io.batchbus.cli.output;

import io.batchbus.text.Printable;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;

/** Text in aligned columns. */
public final class Table {
  private final List<List<String>> rows = new ArrayList<>();

  public Table row(Object... cells) {
    rows.add(Arrays.stream(cells).map(Printable::of).toList());
    return this;
  }

  public void print() {
    lines().forEach(System.out::println);
  }

  public List<String> lines() {
    int[] widths =
        IntStream.range(0, rows.isEmpty() ? 0 : rows.getFirst().size()).map(this::width).toArray();
    List<String> lines = new ArrayList<>();
    for (List<String> row : rows) {
      StringBuilder line = new StringBuilder();
      for (int column = 0; column < row.size(); column++) {
        line.append(row.get(column)).repeat(' ', widths[column] + 2 - row.get(column).length());
      }
      lines.add(line.toString().stripTrailing());
    }
    return lines;
  }

  private int width(int column) {
    return rows.stream().mapToInt(row -> row.get(column).length()).max().orElse(0);
  }
}
