package io.batchbus.os.linux;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_SHORT;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;

/** Waits for any of several descriptors. One thread fills it, waits, and reads the results. */
public final class Poller {
  private static final int ENTRY_BYTES = 8; // struct pollfd: int fd, short events, short revents
  private static final short POLLIN = 1;
  private static final short POLLOUT = 4;

  private final MemorySegment entries;
  private int count;

  public Poller(int capacity) {
    entries = Arena.ofAuto().allocate((long) capacity * ENTRY_BYTES, ENTRY_BYTES);
  }

  public void clear() {
    count = 0;
  }

  /** Watches for input, and for room to write if asked. Entries count up from 0. */
  public void add(Descriptor descriptor, boolean wantsToWrite) {
    long at = (long) count++ * ENTRY_BYTES;
    entries.set(JAVA_INT, at, descriptor.number());
    entries.set(JAVA_SHORT, at + 4, (short) (POLLIN | (wantsToWrite ? POLLOUT : 0)));
    entries.set(JAVA_SHORT, at + 6, (short) 0);
  }

  public void await(int timeoutMs) {
    Libc.POLL.call(entries.address(), count, timeoutMs);
  }

  /** Returns whether a read on that entry would give data, the end or an error. */
  public boolean readable(int entry) {
    return (entries.get(JAVA_SHORT, (long) entry * ENTRY_BYTES + 6) & ~POLLOUT) != 0;
  }
}
