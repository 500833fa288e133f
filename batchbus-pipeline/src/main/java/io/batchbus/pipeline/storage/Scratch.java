package io.batchbus.pipeline.storage;

import io.batchbus.os.linux.Mapping;
import java.lang.foreign.MemorySegment;

/**
 * One thread's reusable native memory. It costs nothing until it is written, so a header that lies
 * about an image's size takes no memory.
 */
public final class Scratch implements ReadBuffer, AutoCloseable {

  /** What a larger image needs beyond this is given back at the next ordinary one. */
  private static final long USUAL_BYTES = 64 << 20;

  private Mapping mapping = Mapping.anonymous(USUAL_BYTES);

  /** Returns at least that much memory, and invalidates what the last call returned. */
  @Override
  public MemorySegment take(long bytes) {
    long wanted = Math.max(bytes, USUAL_BYTES);
    if (mapping.memory().byteSize() != wanted) {
      Mapping old = mapping;
      mapping = Mapping.anonymous(wanted);
      old.close();
    }
    return mapping.memory();
  }

  @Override
  public void close() {
    mapping.close();
  }
}
