package io.batchbus.os.linux;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class CoresTest {
  private static void write(Path file, String text) throws IOException {
    Files.createDirectories(file.getParent());
    Files.writeString(file, text);
  }

  @Test
  void onlyTheAllowedCoresCountAsIdle(@TempDir Path root) throws IOException {
    assertEquals(Double.NaN, new Cores(root).idleSeconds());
    write(root.resolve("proc/self/status"), "Name:\tjava\nCpus_allowed_list:\t0,2-3\n");
    write(
        root.resolve("proc/stat"),
        """
        cpu  4 4 4 9600 50 0
        cpu0 1 1 1 100 0 0
        cpu1 1 1 1 9000 0 0
        cpu2 1 1 1 200 50 0
        cpu3 1 1 1 300 0 0
        intr 7
        """);
    assertEquals(6.5, new Cores(root).idleSeconds());
  }

  @Test
  void theQuotasOfEnclosingGroupsOfEitherVersionCount(@TempDir Path root) throws IOException {
    write(root.resolve("proc/self/cgroup"), "3:cpuset:/x\n2:cpu,cpuacct:/job\n0::/pod/box\n");
    write(root.resolve("sys/fs/cgroup/cpu/job/cpu.stat"), "nr_periods 9\nnr_throttled 4\n");
    write(root.resolve("sys/fs/cgroup/pod/cpu.stat"), "nr_throttled 30\n");
    assertEquals(34, new Cores(root).throttles());
  }
}
