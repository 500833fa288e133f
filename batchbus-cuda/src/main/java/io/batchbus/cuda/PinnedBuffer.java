package io.batchbus.cuda;

import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/** Host memory from which a GPU copies at full speed. It grows to the largest that it has held. */
public final class PinnedBuffer implements AutoCloseable {
  private static final int FOR_ALL_CONTEXTS = 1;

  private final Gpu gpu;
  private MemorySegment memory = MemorySegment.NULL;

  public PinnedBuffer(int gpuNumber) {
    gpu = new Gpu("cuda:" + gpuNumber);
  }

  /** Returns a copy that lasts until the next call. */
  public ByteBuffer hold(MemorySegment data) {
    long bytes = data.byteSize();
    if (bytes > memory.byteSize()) {
      free();
      memory =
          MemorySegment.ofAddress(gpu.get(Driver.ALLOCATE_PINNED, bytes, FOR_ALL_CONTEXTS))
              .reinterpret(bytes);
    }
    return memory.asSlice(0, bytes).copyFrom(data).asByteBuffer().order(ByteOrder.nativeOrder());
  }

  private void free() {
    if (memory.byteSize() > 0) {
      gpu.call(Driver.FREE_PINNED, memory.address());
      memory = MemorySegment.NULL;
    }
  }

  @Override
  public void close() {
    free();
    gpu.close();
  }
}
