package io.batchbus.os.linux;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;

/** Lets any thread wake one that waits in a {@link Poller} (an eventfd). */
public final class EventFd implements AutoCloseable {
  private final Descriptor descriptor =
      new Descriptor(Libc.EVENTFD.call(0, Libc.O_CLOEXEC | Libc.O_NONBLOCK));
  private final MemorySegment counter = Arena.ofAuto().allocate(JAVA_LONG);

  public Descriptor descriptor() {
    return descriptor;
  }

  /** Makes the descriptor readable. Does nothing once closed. */
  public synchronized void ring() {
    counter.set(JAVA_LONG, 0, 1);
    Libc.WRITE.attempt(descriptor.number(), counter.address(), Long.BYTES);
  }

  public synchronized void silence() {
    Libc.READ.attempt(descriptor.number(), counter.address(), Long.BYTES);
  }

  @Override
  public synchronized void close() {
    descriptor.close();
  }
}
