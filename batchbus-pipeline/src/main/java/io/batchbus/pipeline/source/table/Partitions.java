package io.batchbus.pipeline.source.table;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.pipeline.source.catalog.Column;
import io.batchbus.pipeline.source.catalog.ColumnBuilder;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.FileNames;
import java.math.BigInteger;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.IntStream;

/**
 * The columns that Hive's {@code key=value} folders give to the files in them, as pyarrow reads
 * those. Above the folder that holds all the files, only an unbroken run of such folders counts.
 */
final class Partitions {
  private static final String NULL = "__HIVE_DEFAULT_PARTITION__";
  private static final Pattern FOLDER = Pattern.compile("(?s)([^=]+)=(.*)");
  private static final Pattern ESCAPES = Pattern.compile("(?:%\\p{XDigit}{2})+");
  private static final Pattern WHOLE = Pattern.compile("-?\\d{1,10}");

  private final List<Map<String, String>> values = new ArrayList<>();

  Partitions(List<Blob> files) {
    List<String> names = files.stream().map(file -> Blob.shown(file.name())).toList();
    String common = FileNames.folderOf(names.getFirst());
    for (String name : names) {
      while (!common.isEmpty() && !name.startsWith(common)) {
        common = parentOf(common);
      }
    }
    String root = abovePartitions(common);
    names.forEach(name -> values.add(valuesIn(FileNames.folderOf(name), root)));
  }

  /** Returns the folder of a file, or the one that holds its partitions. It ends in a slash. */
  static String homeOf(Blob file) {
    return abovePartitions(FileNames.folderOf(file.name()));
  }

  private static String abovePartitions(String folder) {
    return folder.isEmpty() || valuesIn(folder, parentOf(folder)).isEmpty()
        ? folder
        : abovePartitions(parentOf(folder));
  }

  private static String parentOf(String folder) {
    return FileNames.folderOf(folder.substring(0, folder.length() - 1));
  }

  private static Map<String, String> valuesIn(String folder, String root) {
    Map<String, String> found = new LinkedHashMap<>();
    for (String part : folder.substring(root.length()).split("/", -1)) {
      // A web address escapes the folder's name once more.
      Matcher pair = FOLDER.matcher(folder.matches("(?is)https?:.*") ? unescape(part) : part);
      if (pair.matches()) {
        found.put(unescape(pair.group(1)), unescape(pair.group(2)));
      }
    }
    return found;
  }

  private static String unescape(String text) {
    return ESCAPES
        .matcher(text)
        .replaceAll(
            run ->
                Matcher.quoteReplacement(
                    new String(HexFormat.of().withPrefix("%").parseHex(run.group()), UTF_8)));
  }

  List<String> keys() {
    return values.stream().flatMap(file -> file.keySet().stream()).distinct().toList();
  }

  /** Returns a key's value for each sample of those files. They are numbers if all fit 32 bits. */
  Column column(String key, List<TableIndex> files) {
    boolean isWhole =
        values.stream()
            .map(file -> file.getOrDefault(key, NULL))
            .allMatch(value -> value.equals(NULL) || isInt(value));
    ColumnBuilder column = isWhole ? ColumnBuilder.longs() : ColumnBuilder.texts();
    for (int file = 0; file < files.size(); file++) {
      String text = values.get(file).getOrDefault(key, NULL);
      Object value = text.equals(NULL) ? null : isWhole ? (Object) Long.valueOf(text) : text;
      IntStream.range(0, files.get(file).samples()).forEach(_ -> column.add(value));
    }
    return column.build();
  }

  private static boolean isInt(String text) {
    return WHOLE.matcher(text).matches() && new BigInteger(text).bitLength() < Integer.SIZE;
  }
}
