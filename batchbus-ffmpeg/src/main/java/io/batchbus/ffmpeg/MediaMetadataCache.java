package io.batchbus.ffmpeg;

import io.batchbus.pipeline.codec.SampleFile;
import io.batchbus.source.BadSampleException;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;

/** Remembers a file's length or its frames' times, which take a scan to find out. */
final class MediaMetadataCache {
  private static final long MAX_BYTES = 256 << 20;
  private static final int BYTES_PER_FILE = 160;

  /** Scans the file for them. */
  interface Scan {
    long[] run() throws BadSampleException;
  }

  private final Map<String, long[]> known = new ConcurrentHashMap<>();
  private final AtomicLong bytes = new AtomicLong();

  long[] of(SampleFile file, Scan scan) throws BadSampleException {
    long[] value = known.get(file.identity());
    if (value == null) {
      value = scan.run();
      if (bytes.addAndGet(BYTES_PER_FILE + (long) Long.BYTES * value.length) < MAX_BYTES) {
        known.put(file.identity(), value);
      }
    }
    return value;
  }
}
