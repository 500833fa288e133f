package io.batchbus.cuda;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;

import io.batchbus.BatchbusException;
import io.batchbus.device.PoolMirror;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.concurrent.ThreadLocalRandom;

/** One allocation on one GPU, and the stream of the copies that this GPU makes. */
final class Pool implements AutoCloseable {
  /** The driver packs smaller allocations together, and would export their neighbours too. */
  private static final long GRANULE = 2 << 20;

  private static final int HANDLE_BYTES = 64;
  private static final int PATTERN_BYTES = 64;
  private static final int NON_BLOCKING = 1;

  /** A thread that waits for it sleeps, where it would otherwise spin. */
  private static final int BLOCKING_SYNC_WITHOUT_TIMING = 1 | 2;

  final Gpu gpu;

  private final long bytes;
  private final long base;
  private final long stream;
  private final long event;
  private boolean isBusy;
  private final byte[] pattern = new byte[PATTERN_BYTES];

  Pool(Gpu gpu, long bytes) {
    this.gpu = gpu;
    this.bytes = bytes;
    try {
      base = gpu.get(Driver.ALLOCATE, Math.ceilDiv(bytes + PATTERN_BYTES, GRANULE) * GRANULE);
    } catch (BatchbusException e) {
      throw new BatchbusException(
          "the pool needs %d MiB on %s, where %d MiB are free (%s). Lower --memory"
              .formatted(bytes >> 20, gpu.id(), gpu.freeBytes() >> 20, e.getMessage()),
          e);
    }
    stream = gpu.get(Driver.CREATE_STREAM, NON_BLOCKING);
    event = gpu.get(Driver.CREATE_EVENT, BLOCKING_SYNC_WITHOUT_TIMING);
    ThreadLocalRandom.current().nextBytes(pattern);
    writePattern();
  }

  void upload(MemorySegment host, PoolMirror.Range range) {
    copy(Driver.UPLOAD, range, base + range.offset(), host.address() + range.offset());
  }

  void download(MemorySegment host, PoolMirror.Range range) {
    copy(Driver.DOWNLOAD, range, host.address() + range.offset(), base + range.offset());
  }

  /** Runs in this pool's stream, and so after its uploads. */
  void copyTo(Pool other, PoolMirror.Range range) {
    if (range.bytes() > 0) {
      isBusy = true;
      gpu.call(
          Driver.COPY_TO_PEER,
          other.base + range.offset(),
          other.gpu.context,
          base + range.offset(),
          gpu.context,
          range.bytes(),
          stream);
    }
  }

  private void copy(Driver function, PoolMirror.Range range, long to, long from) {
    if (range.bytes() > 0) {
      isBusy = true;
      gpu.call(function, to, from, range.bytes(), stream);
    }
  }

  void awaitCopies() {
    if (isBusy) {
      gpu.call(Driver.RECORD_EVENT, event, stream);
      gpu.call(Driver.AWAIT_EVENT, event);
      isBusy = false;
    }
  }

  /**
   * Returns whether copies to that pool go directly from now on. Some buses offer it, and garble
   * them.
   */
  boolean connectTo(Pool other) {
    if (Driver.CAN_ACCESS_PEER.get(gpu.device, other.gpu.device) == 0
        || gpu.inContext(() -> Driver.ENABLE_PEER.attempt(other.gpu.context, 0)) != 0) {
      return false;
    }
    copyTo(other, new PoolMirror.Range(bytes, PATTERN_BYTES));
    awaitCopies();
    boolean works = Arrays.equals(other.readPattern(), pattern);
    other.writePattern();
    if (!works) {
      gpu.call(Driver.DISABLE_PEER, other.gpu.context);
    }
    return works;
  }

  private void writePattern() {
    try (Arena arena = Arena.ofConfined()) {
      copy(
          Driver.UPLOAD,
          new PoolMirror.Range(bytes, PATTERN_BYTES),
          base + bytes,
          arena.allocateFrom(JAVA_BYTE, pattern).address());
      awaitCopies();
    }
  }

  private byte[] readPattern() {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment seen = arena.allocate(PATTERN_BYTES);
      copy(
          Driver.DOWNLOAD,
          new PoolMirror.Range(bytes, PATTERN_BYTES),
          seen.address(),
          base + bytes);
      awaitCopies();
      return seen.toArray(JAVA_BYTE);
    }
  }

  PoolMirror.Export export() {
    byte[] handle = gpu.inContext(() -> Driver.EXPORT.getBytes(HANDLE_BYTES, base));
    return new PoolMirror.Export(ByteBuffer.wrap(handle), ByteBuffer.wrap(pattern));
  }

  @Override
  public void close() {
    gpu.call(Driver.DESTROY_EVENT, event);
    gpu.call(Driver.DESTROY_STREAM, stream);
    gpu.call(Driver.FREE, base);
  }
}
