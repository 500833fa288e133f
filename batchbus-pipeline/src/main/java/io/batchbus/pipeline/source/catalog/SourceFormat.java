package io.batchbus.pipeline.source.catalog;

import io.batchbus.pipeline.storage.Blob;
import java.util.List;
import java.util.Optional;

/**
 * A kind of source, such as tar shards. {@code SourceResolver} asks each format in turn to list
 * what it has found, and a format returns nothing for what is not its own.
 */
public interface SourceFormat {
  /** Returns whether a file of that name is one of its shards, which a folder may hold. */
  default boolean isShard(String name) {
    return false;
  }

  /**
   * Lists files that the user named, or the shards in a folder.
   *
   * @param head the start of the first file, gunzipped, with a character for each byte
   * @param version changes whenever one of the files does
   */
  Optional<ListedSource> listFiles(
      List<Blob> files, String head, SourceVersion version, ListingContext context);
}
