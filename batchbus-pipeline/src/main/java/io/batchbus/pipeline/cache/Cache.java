package io.batchbus.pipeline.cache;

import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.source.StoredSample;
import java.util.Optional;

/**
 * Keeps samples until it is full, and then evicts none: CoorDL's MinIO policy. An epoch reads each
 * sample once, so the share of hits is then the share of the data that fits, which no eviction
 * beats.
 */
public interface Cache {
  /** Returns whether it has some version of that sample. It may turn out to be stale or torn. */
  boolean mayHave(String key);

  /** Returns whether it has that version, without reading it. It may turn out to be torn. */
  boolean has(String key, String version);

  /** Returns that version, if it is there and whole. */
  Optional<StoredSample> get(String key, String version, ReadBuffer buffer);

  /** Stores it if there is space, in place of any other version. */
  void put(String key, StoredSample sample);

  /** Drops what a later server could find of a sample that turned out to be damaged. */
  default void discard(String key) {
    var _ = get(key, "", ReadBuffer.HEAP); // No entry has that version, and a stale one goes.
  }

  boolean hasSpaceFor(long bytes);

  long bytes();

  /** Returns the most bytes that it could come to hold. */
  long capacity();
}
