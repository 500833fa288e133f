package io.batchbus.os.linux;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;

/** An anonymous file in memory (a memfd) of fixed size. It ends with its last user. */
public final class MemoryFile implements AutoCloseable {
  private static final int MFD_CLOEXEC_ALLOW_SEALING = 1 | 2;
  private static final int F_ADD_SEALS = 1033;
  private static final int SEAL_SEAL_SHRINK_GROW = 1 | 2 | 4;
  private static final int PUNCH_HOLE_KEEP_SIZE = 2 | 1;
  private static final int OWNER_READ_ONLY = 0400;

  private final Descriptor descriptor;

  /** Creates a sparse file: it takes memory only as it is reserved or written. */
  public MemoryFile(String name, long bytes) {
    try (Arena arena = Arena.ofConfined()) {
      long text = arena.allocateFrom(name).address();
      descriptor = new Descriptor(Libc.MEMFD_CREATE.call(text, MFD_CLOEXEC_ALLOW_SEALING));
    }
    try {
      Libc.FTRUNCATE.call(descriptor.number(), bytes);
      // A file that cannot shrink cannot raise SIGBUS in those who map it.
      Libc.FCNTL.call(descriptor.number(), F_ADD_SEALS, SEAL_SEAL_SHRINK_GROW);
      Libc.FCHMOD.call(descriptor.number(), OWNER_READ_ONLY);
    } catch (SystemCallException e) {
      descriptor.close();
      throw e;
    }
  }

  public static MemoryFile holding(String name, byte[] contents) {
    MemoryFile file = new MemoryFile(name, contents.length);
    try (Mapping mapping = Mapping.writable(file.descriptor, contents.length)) {
      mapping.memory().copyFrom(MemorySegment.ofArray(contents));
    }
    return file;
  }

  public Descriptor descriptor() {
    return descriptor;
  }

  /** Backs a range with memory now, so that writing it cannot fail. Returns whether it could. */
  public boolean reserve(long offset, long bytes) {
    return Libc.FALLOCATE.attempt(descriptor.number(), 0, offset, bytes) == 0;
  }

  /** Gives a range's memory back. It reads as zeros from now on. */
  public void release(long offset, long bytes) {
    Libc.FALLOCATE.call(descriptor.number(), PUNCH_HOLE_KEEP_SIZE, offset, bytes);
  }

  public Descriptor openReadOnly() {
    return Descriptor.open(descriptor.path());
  }

  @Override
  public void close() {
    descriptor.close();
  }
}
