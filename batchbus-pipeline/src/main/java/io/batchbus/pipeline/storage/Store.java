package io.batchbus.pipeline.storage;

import io.batchbus.BatchbusException;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.NoSuchFileException;
import java.util.List;

/**
 * One kind of storage. Each call is one attempt: it throws {@link NoSuchFileException} if there is
 * no such thing, {@link BatchbusException} if trying again cannot help, and else an {@link
 * IOException}.
 */
public interface Store {
  /** An answer that is being read. Its content starts at the byte {@code from}. */
  record Body(Blob blob, long from, InputStream content) {}

  /** A part of a listing, and the token for the next part; none after the last. */
  record ListingPage(List<Blob> blobs, String next) {}

  Blob stat(String name) throws IOException;

  /** Reads from a byte up to, but without, another; or to the end, for -1. */
  Body open(String name, long from, long to) throws IOException;

  /** Lists what starts with that prefix, from that token on; from the start if it is empty. */
  ListingPage list(String prefix, String token) throws IOException;

  /** Returns false if it keeps to a state of the store that is no longer the latest. */
  default boolean isCurrent() throws IOException {
    return true;
  }
}
