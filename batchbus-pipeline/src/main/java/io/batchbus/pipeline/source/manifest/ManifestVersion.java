package io.batchbus.pipeline.source.manifest;

import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.SourceVersion;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Decompression;
import io.batchbus.pipeline.storage.Digest;
import io.batchbus.pipeline.storage.FileStamp;
import io.batchbus.pipeline.storage.Storage;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Path;

/** A manifest's version is its content: the jobs of a sweep may each write the same one. */
final class ManifestVersion implements SourceVersion {
  /**
   * A web server's version may be only a size and a time in whole seconds, so a manifest up to this
   * size is read again in any case.
   */
  private static final long MAX_REREAD_BYTES = 64 << 20;

  private final String name;
  private final Storage storage;
  private final String content;

  /** One that is known to go with that content. */
  private String stamp;

  ManifestVersion(String name, Storage storage, String stamp, String content) {
    this.name = name;
    this.storage = storage;
    this.stamp = stamp;
    this.content = content;
  }

  /** Call this before the file is read. */
  static String stampOf(Blob file) {
    return Storage.isRemote(file.name())
        ? file.version()
        : FileStamp.beforeReading(Path.of(file.name()));
  }

  @Override
  public synchronized boolean isCurrent(Catalog catalog) {
    try {
      Blob file = storage.stat(name);
      String later = stampOf(file);
      boolean mustReread = name.matches("(?is)https?://.*") && file.size() <= MAX_REREAD_BYTES;
      if (mustReread || !later.equals(stamp)) {
        try (InputStream input = Decompression.open(storage, file)) {
          if (!Digest.of(input).equals(content)) {
            return false;
          }
        }
        stamp = later;
      }
      return true;
    } catch (IOException e) {
      return false; // Listing it again will name the cause.
    }
  }
}
