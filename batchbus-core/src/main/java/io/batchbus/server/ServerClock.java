package io.batchbus.server;

import java.time.Duration;

/** The time since a server started, without the time for which its process was frozen. */
final class ServerClock {
  /** A longer step means that this process was frozen, which is nobody's stall. */
  private static final long MAX_STEP_NS = Duration.ofMillis(500).toNanos();

  private long lastReadingNs = System.nanoTime();
  private long nowNs;

  long read() {
    long readingNs = System.nanoTime();
    nowNs += Math.min(readingNs - lastReadingNs, MAX_STEP_NS);
    lastReadingNs = readingNs;
    return nowNs;
  }
}
