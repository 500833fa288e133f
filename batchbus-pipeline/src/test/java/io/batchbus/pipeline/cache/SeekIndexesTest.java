package io.batchbus.pipeline.cache;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.batchbus.pipeline.cache.SeekIndexes.Fingerprint;
import java.lang.foreign.MemorySegment;
import org.junit.jupiter.api.Test;

class SeekIndexesTest {
  private static final int LIMIT = 8 << 20;
  private static final int SAMPLES = 3000;
  private static final int FILE_BYTES = 1 << 20;

  @Test
  void withLittleMemoryEverySampleGetsACoarserIndexAndChangedFilesStayWithinTheLimit() {
    SeekIndexes indexes = new SeekIndexes(() -> SAMPLES, LIMIT);
    for (int version = 0; version < 3; version++) {
      for (int sample = 0; sample < SAMPLES; sample++) {
        MemorySegment index = MemorySegment.ofArray(new byte[indexes.roomFor(FILE_BYTES)]);
        Fingerprint file = new Fingerprint(FILE_BYTES, version);
        assertTrue(indexes.find(sample, file).isEmpty());
        indexes.put(sample, file, index.fill((byte) sample));
        if (version == 0) {
          assertTrue(index.byteSize() > 2000);
          assertEquals(-1, indexes.find(sample, file).orElseThrow().mismatch(index));
        }
      }
    }
    assertTrue(indexes.counters().getOrDefault("seek_index_bytes", 0L) < 1.01 * LIMIT);
  }
}
