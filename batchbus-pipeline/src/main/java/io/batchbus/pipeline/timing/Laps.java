package io.batchbus.pipeline.timing;

import java.util.LinkedHashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Divides one thread's time between the stages of preparing. It does nothing unless a profile runs.
 */
public final class Laps implements AutoCloseable {
  private static volatile @Nullable Laps running;

  private final Thread owner = Thread.currentThread();
  private final Map<String, Long> totalsNs = new LinkedHashMap<>();
  private long lastNs = System.nanoTime();

  private Laps() {}

  public static Laps start() {
    Laps laps = new Laps();
    running = laps;
    return laps;
  }

  public static boolean areOn() {
    return running != null;
  }

  /** The time since the last stage ended belongs to this one. */
  public static void end(String stage) {
    Laps laps = running;
    if (laps != null && laps.owner.equals(Thread.currentThread())) {
      long nowNs = System.nanoTime();
      laps.totalsNs.merge(stage, nowNs - laps.lastNs, Long::sum);
      laps.lastNs = nowNs;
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
