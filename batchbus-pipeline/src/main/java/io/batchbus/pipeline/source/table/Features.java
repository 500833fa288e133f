package io.batchbus.pipeline.source.table;

import io.batchbus.pipeline.source.catalog.MediaType;
import io.batchbus.pipeline.storage.Digest;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.IntStream;

/** What Hugging Face says of a table's columns. */
public record Features(JsonTexts columns) {
  public static final Features NONE = new Features(JsonTexts.NONE);

  static Features of(TableFile file) throws IOException {
    String json = Objects.requireNonNullElse(file.metadata().get("huggingface"), "{}");
    return new Features(JsonTexts.parse(json).under("info").under("features"));
  }

  /** Returns the names of a ClassLabel, also in a list, or as a struct's member. */
  List<String> classes(String column) {
    List<String> wanted = List.of((column + ".names").split("\\.", -1));
    return columns.byKeys().entrySet().stream()
        .filter(
            entry ->
                entry.getKey().equals(List.of(column, "names"))
                    || withoutLists(entry.getKey()).equals(wanted))
        .map(Map.Entry::getValue)
        .findFirst()
        .orElse(List.of());
  }

  private static List<String> withoutLists(List<String> keys) {
    return IntStream.range(0, keys.size())
        .filter(n -> n == 0 || !keys.get(n).equals("feature"))
        .mapToObj(keys::get)
        .toList();
  }

  /** Returns whether a column is marked as Image, Audio or Video, whichever that type is. */
  boolean holds(String column, MediaType type) {
    return columns.at(column, "_type").stream().anyMatch(type.name()::equalsIgnoreCase);
  }

  String digest() {
    return Digest.of(columns.byKeys().entrySet().stream().map(String::valueOf).sorted().toList());
  }
}
