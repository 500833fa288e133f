package io.batchbus.pipeline.cache;

import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.text.Printable;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.nio.file.attribute.PosixFilePermissions;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;
import java.util.function.Supplier;
import java.util.stream.Stream;

/** One source's caches and listings on disk. If it is not writable, the stream goes without. */
public final class CacheFolder {
  private static final int MAX_NAME = 30;

  private final Path folder;
  private final Consumer<String> warn;
  private final AtomicBoolean hasWarned = new AtomicBoolean();

  public CacheFolder(Optional<Path> root, String source, Consumer<String> warn) {
    String shown = Blob.shown(source).replaceFirst("/+$", "");
    String name = shown.substring(shown.lastIndexOf('/') + 1).replaceAll("[^A-Za-z0-9]+", "_");
    String start = name.substring(0, Math.min(MAX_NAME, name.length()));
    Path all = root.orElseGet(CacheFolder::defaultRoot).toAbsolutePath().resolve("batchbus-data-1");
    folder = all.resolve(start + "-" + ChecksummedFile.nameFor(shown));
    this.warn = warn;
  }

  private static Path defaultRoot() {
    Map<String, String> variables = System.getenv();
    // The JVM says "?" for a user without a name. Nobody can write to what stands in for that.
    String home =
        variables.getOrDefault(
            "HOME", System.getProperty("user.home").replaceFirst("^\\?$", "/dev/null"));
    return Path.of(
        variables.getOrDefault(
            "BATCHBUS_CACHE_DIR", variables.getOrDefault("XDG_CACHE_HOME", home + "/.cache")));
  }

  public Path path() {
    return folder;
  }

  public Optional<Cache> open(String name, OptionalLong bytes) {
    try {
      return Optional.of(new DiskCache(create().resolve(name), bytes, warn));
    } catch (IOException e) {
      warnOnce(e);
      return Optional.empty();
    }
  }

  /** Returns the listing with that name, if it was kept for that version and is whole. */
  public Optional<ByteBuffer> listing(String name, String version) {
    return read(listingFile(name), name, version);
  }

  /** Returns the listing with that name of each source that has one. */
  public List<ByteBuffer> listingsOfAll(String name, String version) {
    Path inside = folder.relativize(listingFile(name));
    try (Stream<Path> sources = Files.list(folder.resolveSibling(""))) {
      return sources
          .sorted()
          .flatMap(source -> read(source.resolve(inside), name, version).stream())
          .toList();
    } catch (IOException e) {
      return List.of();
    }
  }

  private static Optional<ByteBuffer> read(Path file, String name, String version) {
    try {
      return ChecksummedFile.read(file, name + "\0" + version, ReadBuffer.HEAP)
          .map(MemorySegment::asByteBuffer);
    } catch (IOException e) {
      return Optional.empty();
    }
  }

  /** Returns when the listing with that name was written, if there is one. */
  public Optional<Instant> listingSavedAt(String name) {
    try {
      return Optional.of(Files.getLastModifiedTime(listingFile(name)).toInstant());
    } catch (IOException e) {
      return Optional.empty();
    }
  }

  public void saveListing(String name, String version, byte[] content) {
    try {
      Files.createDirectories(create().resolve("listings"));
      ChecksummedFile.write(
          listingFile(name),
          name + "\0" + version,
          List.of(MemorySegment.ofArray(content)),
          StandardCopyOption.ATOMIC_MOVE);
    } catch (IOException e) {
      warnOnce(e);
    }
  }

  /** Reads and saves listings while no other server of the source does. */
  public <T> T locked(Supplier<T> work) {
    synchronized (CacheFolder.class) { // A process may hold a file's lock only once.
      try (FileChannel lock =
          FileChannel.open(
              create().resolve("lock"), StandardOpenOption.CREATE, StandardOpenOption.WRITE)) {
        lock.lock();
        return work.get();
      } catch (IOException e) {
        return work.get(); // Saving will warn, unless only locks are missing.
      }
    }
  }

  private Path listingFile(String name) {
    return folder.resolve("listings").resolve(ChecksummedFile.nameFor(name));
  }

  private Path create() throws IOException {
    return Files.createDirectories(
        folder, PosixFilePermissions.asFileAttribute(PosixFilePermissions.fromString("rwx------")));
  }

  private void warnOnce(IOException e) {
    if (!hasWarned.getAndSet(true)) {
      warn.accept(
          Printable.of(
              "nothing is kept on disk, since %s cannot be written (%s). Set BATCHBUS_CACHE_DIR, or choose another --cache-dir"
                  .formatted(folder, e.getMessage())));
    }
  }
}
