package io.batchbus.os.linux;

import static io.batchbus.os.linux.KernelFiles.number;

import java.nio.file.Path;
import java.util.OptionalLong;

/**
 * How much memory this process can take before the kernel kills something: the least of what the
 * machine and each enclosing control group (a container, a batch job) have left.
 */
public final class FreeMemory {
  /** The file names of one version of control groups. Cached files count as free. */
  private record Version(String limit, String usage, String cachedKey) {}

  private static final Version V1 =
      new Version("memory.limit_in_bytes", "memory.usage_in_bytes", "total_");
  private static final Version V2 = new Version("memory.max", "memory.current", "");

  private FreeMemory() {}

  public static long bytes() {
    return bytes(Path.of("/"));
  }

  static long bytes(Path root) {
    OptionalLong machineKib = number(root.resolve("proc/meminfo"), "MemAvailable:");
    long free = machineKib.isPresent() ? machineKib.getAsLong() * 1024 : Long.MAX_VALUE;
    for (KernelFiles.Group group : KernelFiles.groups(root, "memory")) {
      free = Math.min(free, leftIn(group.folder(), group.isVersion1() ? V1 : V2));
    }
    return free;
  }

  private static long leftIn(Path folder, Version version) {
    OptionalLong limit = number(folder.resolve(version.limit()), "");
    if (limit.isEmpty()) {
      return Long.MAX_VALUE;
    }
    Path statistics = folder.resolve("memory.stat");
    long used =
        number(folder.resolve(version.usage()), "").orElse(0)
            - number(statistics, version.cachedKey() + "inactive_file ").orElse(0)
            - number(statistics, version.cachedKey() + "active_file ").orElse(0);
    return Math.max(0, limit.getAsLong() - Math.max(0, used));
  }
}
