package io.batchbus.linux;

import java.time.Duration;
import java.util.List;
import java.util.concurrent.locks.LockSupport;

/** Lets this process end all that it has started, and all that those have started. */
public final class Descendants {
  private static final int PR_SET_CHILD_SUBREAPER = 36;
  private static final Duration POLL = Duration.ofMillis(50);

  private Descendants() {}

  /** From now on, one whose parent ends becomes a child of this process. */
  public static void keep() {
    Libc.PRCTL.call(PR_SET_CHILD_SUBREAPER, 1);
  }

  /** Asks them to end, and kills those that have not after that long. */
  public static void end(Duration grace) {
    living().forEach(ProcessHandle::destroy);
    for (long startNs = System.nanoTime();
        !living().isEmpty() && System.nanoTime() - startNs < 2 * grace.toNanos(); ) {
      if (System.nanoTime() - startNs >= grace.toNanos()) {
        living().forEach(ProcessHandle::destroyForcibly);
      }
      LockSupport.parkNanos(POLL.toNanos());
    }
  }

  /** One that has ended, and that nobody has reaped, has no memory. */
  private static List<ProcessHandle> living() {
    return ProcessHandle.current()
        .descendants()
        .filter(each -> Usage.of(each.pid()).privateBytes() > 0)
        .toList();
  }
}
