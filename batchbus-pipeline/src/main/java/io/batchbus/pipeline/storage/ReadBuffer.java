package io.batchbus.pipeline.storage;

import java.lang.foreign.MemorySegment;

/** Memory to read into. It may be the same at each call. */
public interface ReadBuffer {
  ReadBuffer HEAP = bytes -> MemorySegment.ofArray(new byte[Math.toIntExact(bytes)]);

  /** Returns at least that many bytes. */
  MemorySegment take(long bytes);
}
