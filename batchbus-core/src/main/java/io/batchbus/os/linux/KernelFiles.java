package io.batchbus.os.linux;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalLong;

/** Reads {@code /proc} and {@code /sys}. A file that is not there is empty. */
final class KernelFiles {
  /** A control group, such as a container or a batch job. */
  record Group(Path folder, boolean isVersion1) {}

  private KernelFiles() {}

  /** Returns each group that encloses this process, for a controller such as "memory". */
  static List<Group> groups(Path root, String controller) {
    List<Group> groups = new ArrayList<>();
    for (String line : lines(root.resolve("proc/self/cgroup"))) {
      String[] parts = line.split(":", 3);
      if (parts.length < 3) {
        continue;
      }
      boolean isVersion1 = List.of(parts[1].split(",", -1)).contains(controller);
      if (!isVersion1 && !parts[1].isEmpty()) {
        continue; // Another controller's. Version 2 names none.
      }
      Path mount = root.resolve("sys/fs/cgroup").resolve(isVersion1 ? controller : "");
      for (Path folder = Path.of(mount.toString(), parts[2]);
          folder != null && folder.startsWith(mount);
          folder = folder.getParent()) {
        groups.add(new Group(folder, isVersion1));
      }
    }
    return groups;
  }

  /** Returns the number after the key, on a line that starts with it. */
  static OptionalLong number(Path file, String key) {
    return lines(file).stream()
        .filter(line -> line.startsWith(key))
        .map(line -> line.substring(key.length()).replace("kB", "").strip())
        .filter(text -> text.matches("\\d{1,18}")) // "No limit" is a word, or has 19 digits.
        .mapToLong(Long::parseLong)
        .findFirst();
  }

  static List<String> lines(Path file) {
    try {
      return Files.readAllLines(file);
    } catch (IOException e) {
      return List.of();
    }
  }
}
