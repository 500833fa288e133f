package io.batchbus.device;

import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;

/** An open GPU, which one platform thread uses. Closing it frees its buffers. */
public interface Accelerator extends AutoCloseable {
  /** Memory on the GPU that other processes can map. A copy may go on after its call. */
  interface Buffer {
    long bytes();

    /** Returns what another process opens it by. */
    ByteBuffer handle();

    /** Returns the random bytes that follow it, which prove that a mapping works. */
    ByteBuffer pattern();

    void upload(long offset, MemorySegment from);

    void download(long offset, MemorySegment to);
  }

  long freeBytes();

  /** Returns a buffer of at least that size. */
  Buffer allocate(long bytes);

  void awaitCopies();

  @Override
  void close();
}
