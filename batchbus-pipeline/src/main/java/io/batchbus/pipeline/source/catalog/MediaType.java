package io.batchbus.pipeline.source.catalog;

import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.FileNames;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * How a source recognises the files of one kind of sample.
 *
 * @param name its name in recipes and in saved listings
 * @param noun what messages call one sample
 * @param unsupportedSuffixes those of formats that have no decoder
 * @param columns the usual names of a column that holds the files' bytes
 */
public record MediaType(
    String name,
    String noun,
    List<String> suffixes,
    List<String> unsupportedSuffixes,
    List<String> columns) {
  /** Takes each list as words between spaces. */
  public MediaType(String name, String noun, String suffixes, String unsupported, String columns) {
    this(name, noun, words(suffixes), words(unsupported), words(columns));
  }

  private static List<String> words(String text) {
    return List.of(text.split(" ", -1));
  }

  /** Returns whether a table's cell is the path or the URL of a file of one of those types. */
  public static boolean namesFile(@Nullable String cell, List<MediaType> types) {
    return cell != null && types.stream().anyMatch(type -> type.isFile(Blob.shown(cell.strip())));
  }

  public boolean isFile(String file) {
    return suffixes.contains(FileNames.suffix(file));
  }

  public boolean isUnsupportedFile(String file) {
    return unsupportedSuffixes.contains(FileNames.suffix(file));
  }

  @Override
  public String toString() {
    return name;
  }
}
