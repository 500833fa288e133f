package io.batchbus.pipeline.sample;

import java.util.LinkedHashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** Times the stages of preparing on one thread. It does nothing unless a profile runs. */
public final class StageTimer implements AutoCloseable {
  private static volatile @Nullable StageTimer running;

  private final Thread owner = Thread.currentThread();
  private final Map<String, Long> totalsNs = new LinkedHashMap<>();
  private long lastNs = System.nanoTime();

  private StageTimer() {}

  public static StageTimer start() {
    StageTimer timer = new StageTimer();
    running = timer;
    return timer;
  }

  public static boolean areOn() {
    return running != null;
  }

  /** The time since the last stage ended belongs to this one. */
  public static void end(String stage) {
    StageTimer timer = running;
    if (timer != null && timer.owner.equals(Thread.currentThread())) {
      long nowNs = System.nanoTime();
      timer.totalsNs.merge(stage, nowNs - timer.lastNs, Long::sum);
      timer.lastNs = nowNs;
    }
  }

  /** Returns the stages in the order in which they first ended. */
  public Map<String, Long> totalsNs() {
    return totalsNs;
  }

  @Override
  public void close() {
    running = null;
  }
}
