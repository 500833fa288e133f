package io.batchbus.pipeline.fetch;

import io.batchbus.pipeline.storage.ReadBuffer;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Deque;
import java.util.Objects;
import java.util.concurrent.ConcurrentLinkedDeque;

/**
 * Reusable memory for samples between their fetch and their decoding. In the heap they would live
 * just long enough to be copied by every collection.
 */
final class BufferPool {
  private static final long MIN_BYTES = 256 << 10;
  private static final long MAX_KEPT_BYTES = 8 << 20;

  private final Deque<Buffer> free = new ConcurrentLinkedDeque<>();

  /** The memory of one sample. */
  final class Buffer implements ReadBuffer {
    private MemorySegment memory = MemorySegment.NULL;

    @Override
    public MemorySegment take(long bytes) {
      if (bytes > MAX_KEPT_BYTES) {
        return ReadBuffer.HEAP.take(bytes);
      }
      if (memory.byteSize() < Math.max(1, bytes)) {
        memory = Arena.ofAuto().allocate(Math.max(MIN_BYTES, 2 * Long.highestOneBit(bytes)));
      }
      return memory;
    }

    void release() {
      free.push(this);
    }
  }

  Buffer take() {
    return Objects.requireNonNullElseGet(free.poll(), Buffer::new);
  }
}
