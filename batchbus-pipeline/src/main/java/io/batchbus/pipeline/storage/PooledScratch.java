package io.batchbus.pipeline.storage;

import io.batchbus.os.linux.Mapping;
import io.batchbus.os.linux.ScratchPool;
import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/**
 * One thread's reusable native memory: its own for a small sample, and a pool's for a large one.
 */
public final class PooledScratch implements ReadBuffer, AutoCloseable {
  private static final long MAX_OWN_BYTES = 2 << 20;

  private final ScratchPool pool;
  private final Mapping own = Mapping.anonymous(MAX_OWN_BYTES);
  private ScratchPool.@Nullable Lease lease;

  public PooledScratch(ScratchPool pool) {
    this.pool = pool;
  }

  /**
   * Returns at least that much memory, and invalidates what the last call returned. It may wait.
   */
  @Override
  public MemorySegment take(long bytes) {
    return take(bytes, 0);
  }

  /** The same, and counts what a library will allocate until {@link #release}. */
  public MemorySegment take(long bytes, long libraryBytes) {
    release();
    if (bytes + libraryBytes <= MAX_OWN_BYTES) {
      return own.memory();
    }
    lease = pool.take(Math.max(1, bytes), libraryBytes);
    return lease.memory();
  }

  /** Invalidates the memory, and lets other threads have it. */
  public void release() {
    if (lease != null) {
      lease.close();
      lease = null;
    }
  }

  @Override
  public void close() {
    release();
    own.close();
  }
}
