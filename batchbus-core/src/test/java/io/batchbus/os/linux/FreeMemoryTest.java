package io.batchbus.os.linux;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class FreeMemoryTest {
  @TempDir Path root;

  private void write(String file, String text) throws IOException {
    Files.createDirectories(root.resolve(file).getParent());
    Files.writeString(root.resolve(file), text + "\n");
  }

  @BeforeEach
  void machine() throws IOException {
    write("proc/meminfo", "MemTotal:  9000 kB\nMemAvailable:    1000 kB");
  }

  @Test
  void withoutALimitItIsWhatTheMachineHas() throws IOException {
    write("proc/self/cgroup", "4:memory:/\n0::/job");
    write("sys/fs/cgroup/job/memory.max", "max");
    write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712");
    assertEquals(1000 * 1024, FreeMemory.bytes(root));
  }

  @Test
  void theLimitOfAnEnclosingGroupCountsAndCachedFilesDoNot() throws IOException {
    write("proc/self/cgroup", "0::/job/step");
    write("sys/fs/cgroup/job/step/memory.max", "max");
    write("sys/fs/cgroup/job/memory.max", "5000");
    write("sys/fs/cgroup/job/memory.current", "4000");
    write("sys/fs/cgroup/job/memory.stat", "anon 3000\ninactive_file 700\nactive_file 300");
    assertEquals(2000, FreeMemory.bytes(root));
  }

  @Test
  void aContainerWithTheOlderControlGroupsIsLimitedToo() throws IOException {
    write("proc/self/cgroup", "4:memory:/docker/abc");
    write("sys/fs/cgroup/memory/memory.limit_in_bytes", "5000");
    write("sys/fs/cgroup/memory/memory.usage_in_bytes", "4000");
    write("sys/fs/cgroup/memory/memory.stat", "total_inactive_file 500");
    assertEquals(1500, FreeMemory.bytes(root));
  }
}
