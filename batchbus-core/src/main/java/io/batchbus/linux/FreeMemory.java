package io.batchbus.linux;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.OptionalLong;

/**
 * How much memory this process can take before the kernel kills something: the least of what the
 * machine and each enclosing control group (a container, a batch job) have left.
 */
public final class FreeMemory {
  /** The file names of one version of control groups. Cached files count as free. */
  private record Version(String mount, String limit, String usage, String cachedKey) {}

  private static final Version V1 =
      new Version(
          "sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_");
  private static final Version V2 =
      new Version("sys/fs/cgroup", "memory.max", "memory.current", "");

  private FreeMemory() {}

  public static long bytes() {
    return bytes(Path.of("/"));
  }

  static long bytes(Path root) {
    OptionalLong machineKib = number(root.resolve("proc/meminfo"), "MemAvailable:");
    long free = machineKib.isPresent() ? machineKib.getAsLong() * 1024 : Long.MAX_VALUE;
    for (String line : lines(root.resolve("proc/self/cgroup"))) {
      String[] parts = line.split(":", 3);
      if (parts.length == 3 && (parts[1].isEmpty() || parts[1].contains("memory"))) {
        free = Math.min(free, leftInGroups(root, parts[1].isEmpty() ? V2 : V1, parts[2]));
      }
    }
    return free;
  }

  private static long leftInGroups(Path root, Version version, String group) {
    long free = Long.MAX_VALUE;
    Path mount = root.resolve(version.mount());
    for (Path folder = Path.of(mount.toString(), group);
        folder != null && folder.startsWith(mount);
        folder = folder.getParent()) {
      OptionalLong limit = number(folder.resolve(version.limit()), "");
      if (limit.isPresent()) {
        Path statistics = folder.resolve("memory.stat");
        long used =
            number(folder.resolve(version.usage()), "").orElse(0)
                - number(statistics, version.cachedKey() + "inactive_file ").orElse(0)
                - number(statistics, version.cachedKey() + "active_file ").orElse(0);
        free = Math.min(free, Math.max(0, limit.getAsLong() - Math.max(0, used)));
      }
    }
    return free;
  }

  private static OptionalLong number(Path file, String key) {
    return lines(file).stream()
        .filter(line -> line.startsWith(key))
        .map(line -> line.substring(key.length()).replace("kB", "").strip())
        .filter(text -> text.matches("\\d{1,18}")) // "No limit" is a word, or has 19 digits.
        .mapToLong(Long::parseLong)
        .findFirst();
  }

  private static List<String> lines(Path file) {
    try {
      return Files.readAllLines(file);
    } catch (IOException e) {
      return List.of();
    }
  }
}
