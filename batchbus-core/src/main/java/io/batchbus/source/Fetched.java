package io.batchbus.source;

import java.lang.foreign.MemorySegment;
import java.util.Map;

/**
 * A sample as it is stored.
 *
 * @param parts its files, by the names that its source gives them
 * @param version changes whenever they do
 * @param release gives their memory back, once its row is written
 */
public record Fetched(Map<String, MemorySegment> parts, String version, Runnable release) {
  public Fetched(Map<String, MemorySegment> parts, String version) {
    this(parts, version, () -> {});
  }

  /** Leaves the reading to the thread that decodes. */
  public static final Fetched NOTHING = new Fetched(Map.of(), "");
}
