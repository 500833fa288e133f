package io.batchbus.ffmpeg;

import io.batchbus.pipeline.media.Stored;
import io.batchbus.source.BadSampleException;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;

/** What only reading a file tells, kept for later epochs: its length, or its frames' times. */
final class Lessons {
  private static final long MAX_BYTES = 256 << 20;
  private static final int BYTES_PER_FILE = 160;

  /** Finds it out. */
  interface Study {
    long[] run() throws BadSampleException;
  }

  private final Map<String, long[]> known = new ConcurrentHashMap<>();
  private final AtomicLong bytes = new AtomicLong();

  long[] of(Stored file, Study study) throws BadSampleException {
    long[] lesson = known.get(file.identity());
    if (lesson == null) {
      lesson = study.run();
      if (bytes.addAndGet(BYTES_PER_FILE + (long) Long.BYTES * lesson.length) < MAX_BYTES) {
        known.put(file.identity(), lesson);
      }
    }
    return lesson;
  }
}
