package io.batchbus.cuda;

import io.batchbus.BatchbusException;
import io.batchbus.device.Accelerator;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ThreadLocalRandom;

/**
 * The server's buffers on one GPU, and the stream of its copies.
 *
 * <p>The host's pool is not pinned, since it grows and shrinks. The driver passes each copy through
 * pinned memory of its own, which holds up only the calling thread.
 */
final class CudaAccelerator implements Accelerator {
  /** The driver packs smaller allocations together, and would export their neighbours too. */
  private static final long GRANULE = 2 << 20;

  private static final int HANDLE_BYTES = 64;
  private static final int PATTERN_BYTES = 64;
  private static final int NON_BLOCKING = 1;

  /** A thread that waits for it sleeps, where it would otherwise spin. */
  private static final int BLOCKING_SYNC_WITHOUT_TIMING = 1 | 2;

  private final Gpu gpu;
  private final long stream;
  private final long event;
  private final List<Long> allocations = new ArrayList<>();

  CudaAccelerator(Gpu gpu) {
    this.gpu = gpu;
    try {
      stream = gpu.get(Driver.CREATE_STREAM, NON_BLOCKING);
      event = gpu.get(Driver.CREATE_EVENT, BLOCKING_SYNC_WITHOUT_TIMING);
    } catch (BatchbusException e) {
      gpu.close();
      throw e;
    }
  }

  @Override
  public long freeBytes() {
    try (Arena arena = Arena.ofConfined()) {
      return gpu.get(Driver.MEMORY_INFO, arena.allocate(ValueLayout.JAVA_LONG).address());
    }
  }

  @Override
  public Buffer allocate(long bytes) {
    long whole = Math.ceilDiv(bytes + PATTERN_BYTES, GRANULE) * GRANULE;
    long address = gpu.get(Driver.ALLOCATE, whole);
    try {
      Buffer buffer = new ExportedBuffer(address, whole - PATTERN_BYTES);
      allocations.add(address);
      return buffer;
    } catch (BatchbusException e) {
      gpu.call(Driver.FREE, address);
      throw e;
    }
  }

  @Override
  public void awaitCopies() {
    gpu.call(Driver.RECORD_EVENT, event, stream);
    gpu.call(Driver.AWAIT_EVENT, event);
  }

  @Override
  public void close() {
    try (gpu) {
      allocations.forEach(address -> gpu.call(Driver.FREE, address));
      gpu.call(Driver.DESTROY_EVENT, event);
      gpu.call(Driver.DESTROY_STREAM, stream);
    }
  }

  private final class ExportedBuffer implements Buffer {
    private final long address;
    private final long bytes;
    private final byte[] handle;
    private final byte[] pattern = new byte[PATTERN_BYTES];

    ExportedBuffer(long address, long bytes) {
      this.address = address;
      this.bytes = bytes;
      handle = gpu.inContext(() -> Driver.EXPORT.getBytes(HANDLE_BYTES, address));
      ThreadLocalRandom.current().nextBytes(pattern);
      try (Arena arena = Arena.ofConfined()) {
        upload(bytes, arena.allocateFrom(ValueLayout.JAVA_BYTE, pattern));
        awaitCopies();
      }
    }

    @Override
    public long bytes() {
      return bytes;
    }

    @Override
    public ByteBuffer handle() {
      return ByteBuffer.wrap(handle);
    }

    @Override
    public ByteBuffer pattern() {
      return ByteBuffer.wrap(pattern);
    }

    @Override
    public void upload(long offset, MemorySegment from) {
      gpu.call(Driver.UPLOAD, address + offset, from.address(), from.byteSize(), stream);
    }

    @Override
    public void download(long offset, MemorySegment to) {
      gpu.call(Driver.DOWNLOAD, to.address(), address + offset, to.byteSize(), stream);
    }
  }
}
