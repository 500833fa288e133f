package io.batchbus.cli;

import java.time.Duration;
import java.util.concurrent.locks.LockSupport;

/**
 * Keeps the heap near what is in use. The serial collector would let old garbage, such as the
 * pieces of earlier windows, grow to half of the machine's memory before it freed any.
 */
final class OldGarbage {
  private static final long ALLOWED_BYTES = 96 << 20;
  private static final Duration INTERVAL = Duration.ofMillis(250);

  private OldGarbage() {}

  /** Collects it whenever the heap has grown by half, so that a large listing costs few pauses. */
  static void collectInBackground() {
    Thread.ofPlatform().name("batchbus-gc").daemon().start(OldGarbage::collect);
  }

  private static void collect() {
    long live = 0;
    while (true) {
      LockSupport.parkNanos(INTERVAL.toNanos());
      if (used() > live + Math.max(ALLOWED_BYTES, live / 2)) {
        System.gc();
        live = used();
      }
    }
  }

  private static long used() {
    return Runtime.getRuntime().totalMemory() - Runtime.getRuntime().freeMemory();
  }
}
