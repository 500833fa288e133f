package io.batchbus.source;

import java.lang.foreign.MemorySegment;
import java.util.Map;
import java.util.Optional;

/**
 * A sample as it is stored.
 *
 * @param parts its files, by the names that its source gives them
 * @param version changes whenever they do
 * @param release gives their memory back, once its row is written
 */
public record StoredSample(Map<String, MemorySegment> parts, String version, Runnable release) {
  public StoredSample(Map<String, MemorySegment> parts, String version) {
    this(parts, version, () -> {});
  }

  /** Returns the version that reading it told, or else the one that was known before. */
  public String versionOr(Optional<String> known) {
    return version.isEmpty() ? known.orElse("") : version;
  }

  /** Leaves the reading to the thread that decodes. */
  public static final StoredSample NOTHING = new StoredSample(Map.of(), "");
}
