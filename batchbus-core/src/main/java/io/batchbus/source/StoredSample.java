package io.batchbus.source;

import java.lang.foreign.MemorySegment;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;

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

  /** Returns the result of a fetch that has ended, or throws what it failed with. */
  public static StoredSample resultOf(CompletableFuture<StoredSample> fetch)
      throws BadSampleException {
    if (!fetch.isCompletedExceptionally()) {
      return fetch.resultNow();
    }
    switch (fetch.exceptionNow()) {
      case BadSampleException e -> throw e;
      case RuntimeException e -> throw e;
      case Throwable e -> throw new IllegalStateException("a fetch crashed: " + e, e);
    }
  }
}
