package io.batchbus.pipeline.source;

import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.storage.FileStamp;
import io.batchbus.source.BadSampleException;
import java.nio.file.Files;
import java.time.Duration;
import java.time.Instant;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Finds the bad samples of a growing source whose files have changed, and which deserve another
 * try.
 */
final class ChangedSamples {
  /**
   * A file that changed this shortly before it was found bad may have changed after it was read.
   */
  private static final Duration READ_TIME = Duration.ofSeconds(2);

  private record Watch(String version, Runnable retry) {}

  private final Map<Integer, Watch> watches = new ConcurrentHashMap<>();

  void watch(Catalog catalog, int sample, Runnable retry) {
    watches.put(
        sample,
        new Watch(isRecent(catalog, sample) ? "recent" : versionOf(catalog, sample), retry));
  }

  void retryChanged(Catalog catalog) {
    watches.forEach(
        (sample, watch) -> {
          if (!watch.version.equals(versionOf(catalog, sample)) && watches.remove(sample, watch)) {
            watch.retry.run();
          }
        });
  }

  private static boolean isRecent(Catalog catalog, int sample) {
    try {
      return catalog
          .localFile(sample)
          .filter(Files::exists)
          .filter(file -> !FileStamp.isSettledBefore(file, Instant.now().minus(READ_TIME)))
          .isPresent();
    } catch (BadSampleException e) {
      return false;
    }
  }

  private static String versionOf(Catalog catalog, int sample) {
    try {
      return catalog.version(sample).orElse("");
    } catch (BadSampleException e) {
      return "missing";
    }
  }
}
