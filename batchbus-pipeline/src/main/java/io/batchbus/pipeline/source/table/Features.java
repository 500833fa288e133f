package io.batchbus.pipeline.source.table;

import io.batchbus.pipeline.source.catalog.MediaType;
import io.batchbus.pipeline.storage.Digest;
import java.io.IOException;
import java.util.List;
import java.util.Objects;

/** What Hugging Face says of a table's columns. */
public record Features(JsonTexts columns) {
  public static final Features NONE = new Features(JsonTexts.NONE);

  static Features of(TableFile file) throws IOException {
    String json = Objects.requireNonNullElse(file.metadata().get("huggingface"), "{}");
    return new Features(JsonTexts.parse(json).under("info").under("features"));
  }

  /** Returns the names of a ClassLabel, or of those in a list. */
  List<String> classes(String column) {
    List<String> names = columns.at(column, "names");
    return names.isEmpty() ? columns.at(column, "feature", "names") : names;
  }

  /** Returns whether a column is marked as Image, Audio or Video, whichever that type is. */
  boolean holds(String column, MediaType type) {
    return columns.at(column, "_type").stream().anyMatch(type.name()::equalsIgnoreCase);
  }

  String digest() {
    return Digest.of(columns.byKeys().entrySet().stream().map(String::valueOf).sorted().toList());
  }
}
