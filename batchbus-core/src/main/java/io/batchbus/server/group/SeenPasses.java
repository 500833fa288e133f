package io.batchbus.server.group;

import java.util.LinkedHashMap;
import java.util.SequencedMap;

/**
 * The passes that each process has read in its finished epochs. A job may open a new consumer for
 * every epoch. That consumer must not get the same blocks again, which are kept for slower jobs.
 */
final class SeenPasses {
  private static final int MAX_PROCESSES = 4096;

  private final SequencedMap<Integer, Long> byPid = new LinkedHashMap<>();

  /** Returns the first pass that is surely new to that process. */
  long firstNew(int pid) {
    return byPid.getOrDefault(pid, 0L);
  }

  void record(int pid, long nextPass) {
    byPid.putLast(pid, Math.max(nextPass, firstNew(pid)));
    if (byPid.size() > MAX_PROCESSES) {
      byPid.pollFirstEntry();
    }
  }

  /** The stream starts again, so its pass numbers do too. */
  void clear() {
    byPid.clear();
  }
}
