package io.batchbus.os.linux;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.util.concurrent.atomic.AtomicInteger;

/** An open file descriptor. No child process inherits it, and closing it twice is harmless. */
public final class Descriptor implements AutoCloseable {
  private static final int LOCK_EX_NB = 2 | 4;

  private final AtomicInteger number;

  Descriptor(int number) {
    this.number = new AtomicInteger(number);
  }

  /** Opens a file or a folder for reading. */
  public static Descriptor open(Path path) {
    try (Arena arena = Arena.ofConfined()) {
      return new Descriptor(
          Libc.OPEN.call(arena.allocateFrom(path.toString()).address(), Libc.O_CLOEXEC));
    }
  }

  int number() {
    return number.get();
  }

  /** Returns a short path that names the same file, for as long as this is open. */
  public Path path() {
    return Path.of("/proc/self/fd/" + number());
  }

  /** Takes an exclusive lock that ends with this descriptor, unless another one holds it. */
  public boolean tryLock() {
    if (Libc.FLOCK.attempt(number(), LOCK_EX_NB) == 0) {
      return true;
    }
    if (Libc.errno() == SystemCallException.EAGAIN) {
      return false;
    }
    throw Libc.FLOCK.failure();
  }

  /** Returns whether one read at that position filled the whole target. */
  boolean readFully(MemorySegment target, long position) {
    return Libc.PREAD.invoke(number(), target.address(), target.byteSize(), position)
        == target.byteSize();
  }

  @Override
  public void close() {
    int open = number.getAndSet(-1);
    if (open >= 0) {
      Libc.CLOSE.invoke(open);
    }
  }
}
