package io.batchbus.protocol;

import io.batchbus.os.linux.UnixSocket;
import java.nio.file.Path;
import java.util.concurrent.atomic.AtomicBoolean;

/** A stream's name, held by listening on it. Callers queue until a server accepts them. */
public final class NameReservation implements AutoCloseable {
  private final String name;
  private final Path file;
  private final UnixSocket listener;
  private final AtomicBoolean held = new AtomicBoolean(true);

  NameReservation(String name, Path file, UnixSocket listener) {
    this.name = name;
    this.file = file;
    this.listener = listener;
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
      // In this order: once we stop listening, the file may be a successor's. If it cannot be
      // deleted, the next reservation replaces it.
      boolean _ = file.toFile().delete();
      listener.close();
    }
  }
}
