package io.batchbus.protocol;

import static org.junit.jupiter.api.Assertions.assertTrue;

import io.batchbus.os.linux.UnixSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

@Timeout(30)
class NameReservationTest {
  private static final FileTime LONG_AGO = FileTime.fromMillis(1000);

  @Test
  void marksItsSocketAndTheFilesBesideItAsUsed(@TempDir Path folder) throws Exception {
    Path socket = folder.resolve("s.sock");
    List<Path> files = List.of(socket, Files.createFile(folder.resolve("s.identity")));
    try (var _ =
        new NameReservation("s", socket, UnixSocket.listen(socket), Duration.ofMillis(5))) {
      for (Path file : files) {
        Files.setAttribute(file, "lastAccessTime", LONG_AGO);
        while (Files.getAttribute(file, "lastAccessTime").equals(LONG_AGO)) {
          Thread.sleep(5);
        }
        FileTime used = (FileTime) Files.getAttribute(file, "lastAccessTime");
        assertTrue(used.toInstant().isAfter(Instant.now().minusSeconds(60)));
      }
    }
  }

  @Test
  void leavesTheSocketOfASuccessorAfterTheFolderWasEmptied(@TempDir Path parent) throws Exception {
    StreamDirectory directory = StreamDirectory.at(parent.resolve("sockets"));
    NameReservation first = directory.reservation("s").orElseThrow();
    Files.delete(parent.resolve("sockets/s.sock"));
    try (var _ = directory.reservation("s").orElseThrow()) {
      first.close();
      assertTrue(directory.isRunning("s"));
    }
  }
}
