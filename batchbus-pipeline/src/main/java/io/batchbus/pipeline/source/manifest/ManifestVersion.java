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

  private final Blob listed;
  private final Storage storage;
  private Digest reading = new Digest();
  private String content = "";

  /** One that is known to go with that content. */
  private String stamp;

  /** Make it before the file is read. */
  ManifestVersion(Blob file, Storage storage) {
    listed = file;
    this.storage = storage;
    stamp = stampOf(file);
  }

  /** The content is what is read through this, the last time that it is opened. */
  ManifestText text() {
    return new ManifestText(listed.name(), this::open, _ -> false);
  }

  private synchronized InputStream open() throws IOException {
    reading = new Digest();
    return reading.reading(Decompression.open(storage, listed));
  }

  synchronized void finishReading() {
    content = reading.finish();
  }

  private static String stampOf(Blob file) {
    return Storage.isRemote(file.name())
        ? file.version()
        : FileStamp.beforeReading(Path.of(file.name()));
  }

  @Override
  public synchronized boolean isCurrent(Catalog catalog) {
    String name = listed.name();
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
