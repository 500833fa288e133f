package io.batchbus.os.linux;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.locks.LockSupport;
import java.util.function.IntPredicate;

/** Lets this process end all that it has started, and all that those have started. */
public final class ChildProcesses {
  private static final int PR_SET_CHILD_SUBREAPER = 36;
  private static final int P_ALL = 0;
  private static final int P_PID = 1;
  private static final int ENDED_BY_NOW = 4 | 1; // WEXITED | WNOHANG
  private static final int WNOWAIT = 1 << 24;
  private static final int SIGINFO_BYTES = 128;
  private static final int SI_PID = 16;
  private static final Duration POLL = Duration.ofMillis(50);

  private ChildProcesses() {}

  /** From now on, one whose parent ends becomes a child of this process. */
  public static void keep() {
    Libc.PRCTL.call(PR_SET_CHILD_SUBREAPER, 1);
  }

  /** Frees the pids of children that have ended, apart from those whose status is awaited. */
  public static void reap(IntPredicate isAwaited) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment news = arena.allocate(SIGINFO_BYTES, Long.BYTES);
      while (Libc.WAITID.attempt(P_ALL, 0, news.address(), ENDED_BY_NOW | WNOWAIT) == 0) {
        int pid = news.get(ValueLayout.JAVA_INT, SI_PID);
        if (pid == 0 || isAwaited.test(pid)) {
          return;
        }
        Libc.WAITID.attempt(P_PID, pid, news.address(), ENDED_BY_NOW);
      }
    }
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
        .filter(each -> ProcessUsage.of(each.pid()).privateBytes() > 0)
        .toList();
  }
}
