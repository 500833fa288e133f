package io.batchbus.device;

import java.io.BufferedReader;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;

/** Asks {@code nvidia-smi}. It is a process of its own, so a driver that hangs holds nobody up. */
public final class NvidiaSmi {
  private static final int PATIENCE_S = 10;

  private NvidiaSmi() {}

  public static Optional<Path> find() {
    return Stream.of(System.getenv().getOrDefault("PATH", "").split(":", -1))
        .filter(folder -> folder.startsWith("/"))
        .map(folder -> Path.of(folder, "nvidia-smi"))
        .filter(Files::isExecutable)
        .findFirst();
  }

  /**
   * Returns those columns for each {@code gpu} or {@code compute-apps}; nothing if it cannot tell.
   */
  public static List<List<String>> query(String things, String... columns) {
    Optional<Path> program = find();
    if (program.isEmpty()) {
      return List.of();
    }
    try {
      Process process =
          new ProcessBuilder(
                  program.get().toString(),
                  "--query-%s=%s".formatted(things, String.join(",", columns)),
                  "--format=csv,noheader,nounits")
              .redirectError(ProcessBuilder.Redirect.DISCARD)
              .start();
      try (BufferedReader output = process.inputReader()) {
        process.getOutputStream().close();
        if (!process.waitFor(PATIENCE_S, TimeUnit.SECONDS) || process.exitValue() != 0) {
          return List.of();
        }
        return output
            .lines()
            .map(line -> List.of(line.strip().split(", *", -1)))
            .filter(row -> row.size() == columns.length)
            .toList();
      } finally {
        process.destroyForcibly();
      }
    } catch (IOException e) {
      return List.of();
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      return List.of();
    }
  }
}
