package io.batchbus.protocol;

import io.batchbus.os.linux.PrivateFolder;
import io.batchbus.os.linux.UnixSocket;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicBoolean;

/** A stream's name, held by listening on it. Callers queue until a server accepts them. */
public final class NameReservation implements AutoCloseable {
  private final String name;
  private final Path file;
  private final UnixSocket listener;
  private final AtomicBoolean held = new AtomicBoolean(true);

  private final Optional<Object> identity;
  private final Thread marker;

  /** It marks the folder as used once in each period, since a stream may run for weeks. */
  NameReservation(String name, Path file, UnixSocket listener, Duration period) {
    this.name = name;
    this.file = file;
    this.listener = listener;
    identity = identityOf(file);
    Path folder = Objects.requireNonNull(file.getParent());
    marker =
        Thread.ofPlatform()
            .name("batchbus-marker")
            .daemon()
            .start(() -> keepMarked(folder, period));
  }

  private static void keepMarked(Path folder, Duration period) {
    try {
      while (true) {
        Thread.sleep(period);
        PrivateFolder.markAsUsed(folder);
      }
    } catch (InterruptedException _) {
      // The name has been given up.
    }
  }

  private static Optional<Object> identityOf(Path file) {
    try {
      return Optional.of(Files.getAttribute(file, "fileKey"));
    } catch (IOException e) {
      return Optional.empty();
    }
  }

  public String name() {
    return name;
  }

  public UnixSocket listener() {
    return listener;
  }

  @Override
  public void close() {
    if (held.getAndSet(false)) {
      marker.interrupt();
      // In this order: once we stop listening, the file may be a successor's. If it cannot be
      // deleted, the next reservation replaces it.
      boolean isOurs = identityOf(file).equals(identity); // Somebody may have emptied the folder.
      boolean _ = isOurs && file.toFile().delete();
      listener.close();
    }
  }
}
