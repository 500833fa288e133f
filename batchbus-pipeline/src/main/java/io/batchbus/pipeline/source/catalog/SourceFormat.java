package io.batchbus.pipeline.source.catalog;

import io.batchbus.pipeline.storage.Blob;
import java.nio.file.Path;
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

  /** Lists a folder on this machine. If that gives few samples or none, its shards are served. */
  default Optional<ListedSource> listFolder(Path folder, ListingContext context) {
    return Optional.empty();
  }

  /** Lists the samples' files under a prefix in a bucket. There is at least one. */
  default Optional<Catalog> listPrefix(String prefix, List<Blob> samples, ListingContext context) {
    return Optional.empty();
  }

  /**
   * Lists files that the user named, or the shards in a folder.
   *
   * @param head the start of the first file, gunzipped, with a character for each byte
   * @param version changes whenever one of the files does
   */
  default Optional<ListedSource> listFiles(
      List<Blob> files, String head, SourceVersion version, ListingContext context) {
    return Optional.empty();
  }
}
