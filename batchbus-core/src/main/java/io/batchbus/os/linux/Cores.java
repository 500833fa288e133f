package io.batchbus.os.linux;

import java.nio.file.Path;
import java.util.BitSet;
import java.util.List;

/** The cores that this process may use: in a container or a batch job, not all of the machine's. */
public final class Cores {
  private static final String ALLOWED = "Cpus_allowed_list:";
  private static final int IDLE = 4;
  private static final int IO_WAIT = 5;

  private final Path statistics;
  private final List<KernelFiles.Group> groups;
  private final BitSet allowed = new BitSet();

  public Cores() {
    this(Path.of("/"));
  }

  Cores(Path root) {
    statistics = root.resolve("proc/stat");
    groups = KernelFiles.groups(root, "cpu");
    for (String line : KernelFiles.lines(root.resolve("proc/self/status"))) {
      if (line.startsWith(ALLOWED)) {
        for (String range : line.substring(ALLOWED.length()).strip().split(",", -1)) {
          String[] ends = range.split("-", -1);
          allowed.set(Integer.parseInt(ends[0]), Integer.parseInt(ends[ends.length - 1]) + 1);
        }
      }
    }
  }

  /** Returns the seconds for which they have had nothing to run, together. NaN if it is unknown. */
  public double idleSeconds() {
    return KernelFiles.lines(statistics).stream()
            .filter(line -> line.startsWith("cpu") && !line.startsWith("cpu "))
            .map(line -> line.substring("cpu".length()).split(" ", -1))
            .filter(words -> allowed.isEmpty() || allowed.get(Integer.parseInt(words[0])))
            .mapToDouble(
                words -> Double.parseDouble(words[IDLE]) + Double.parseDouble(words[IO_WAIT]))
            .reduce(Double::sum)
            .orElse(Double.NaN)
        / ProcessUsage.TICKS_PER_SECOND;
  }

  /** Returns how often a quota has held it back, whether cores were idle or not. */
  public long throttles() {
    long count = 0;
    for (KernelFiles.Group group : groups) {
      count += KernelFiles.number(group.folder().resolve("cpu.stat"), "nr_throttled ").orElse(0);
    }
    return count;
  }
}
