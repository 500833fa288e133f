package io.batchbus.pipeline.source.manifest;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.Column;
import io.batchbus.pipeline.source.catalog.MediaType;
import io.batchbus.pipeline.source.catalog.Segment;
import io.batchbus.pipeline.source.catalog.Table;
import io.batchbus.pipeline.storage.FileNames;
import io.batchbus.text.Printable;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.function.IntFunction;
import java.util.regex.Pattern;
import java.util.stream.IntStream;

/** Reads which part of its recording a row means, from NeMo's columns "offset" and "duration". */
public final class SegmentColumns {
  private static final String START = "offset|onset|(.*_)?(start|begin)(_.*|time)?";
  private static final String END = "onset|(.*_)?(end|stop)(_.*|time)?";
  private static final Pattern PLAIN = Pattern.compile("(0|[1-9]\\d*)([.,]\\d+)?");
  private static final int MAX_COMPARED_ROWS = 100_000;

  private SegmentColumns() {}

  /** Takes the path or URL of each row's file. */
  public static Optional<IntFunction<Segment>> of(Table table, List<String> files, MediaType type) {
    List<String> names = table.names();
    boolean hasDurations = names.contains("duration");
    if (type.name().equals("audio")
        && names.contains("offset")
        && !names.contains("onset") // Beside that, an offset is an event's end.
        && (hasDurations || names.stream().noneMatch(name -> name.matches(END)))) {
      double[] offsets = seconds(table, "offset");
      double[] durations = hasDurations ? seconds(table, "duration") : new double[offsets.length];
      return Optional.of(row -> new Segment(offsets[row], durations[row]));
    }
    if (!type.name().equals("image")) {
      names.stream()
          .filter(name -> name.matches(START))
          .forEach(name -> requireWholeFiles(table, files, name, type));
    }
    return Optional.empty();
  }

  /** An empty cell is 0. */
  private static double[] seconds(Table table, String name) {
    Column cells = table.asWritten(name);
    Column numbers =
        cells instanceof Column.Texts texts
            ? new ColumnTypes(name, texts.values(), table::where, _ -> {}).asNumbersOrText()
            : cells;
    double[] seconds = new double[cells.rows()];
    Arrays.setAll(seconds, row -> ColumnTypes.isGiven(cells.text(row)) ? numbers.number(row) : 0);
    // One word makes the whole column text, so the row to name is that word's.
    Optional<Integer> faulty =
        IntStream.range(0, seconds.length)
            .filter(row -> !(seconds[row] >= 0 && Double.isFinite(seconds[row])))
            .boxed()
            .min(
                Comparator.comparing(
                    row -> PLAIN.matcher(String.valueOf(cells.text(row))).matches()));
    if (faulty.isPresent()) {
      throw new BatchbusException(
          Printable.of(
              "%s has the %s \"%s\". Write it in seconds, as in 12.5"
                  .formatted(table.where(faulty.get()), name, cells.text(faulty.get()))));
    }
    return seconds;
  }

  /** A start is only a remark where each row has a file of its own, which was cut before. */
  private static void requireWholeFiles(
      Table table, List<String> files, String name, MediaType type) {
    Column starts = table.asWritten(name);
    Map<String, Integer> firstRows = new HashMap<>();
    for (int row = 0; row < Math.min(files.size(), MAX_COMPARED_ROWS); row++) {
      Integer first = firstRows.putIfAbsent(files.get(row), row);
      if (first != null && !Objects.equals(starts.text(first), starts.text(row))) {
        String remedy =
            type.name().equals("audio")
                ? "Give each part as \"offset\" and \"duration\", in seconds"
                : "Cut the files into those parts";
        throw new BatchbusException(
            Printable.of(
                "%s names %s again with another \"%s\", and would get the whole file. %s, or rename that column"
                    .formatted(table.where(row), FileNames.nameOf(files.get(row)), name, remedy)));
      }
    }
  }
}
