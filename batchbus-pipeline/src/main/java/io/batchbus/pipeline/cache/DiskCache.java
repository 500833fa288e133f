package io.batchbus.pipeline.cache;

import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.nio.file.StandardOpenOption.CREATE;
import static java.nio.file.StandardOpenOption.READ;
import static java.nio.file.StandardOpenOption.WRITE;

import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.source.StoredSample;
import io.batchbus.text.Printable;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.VarHandle;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.channels.FileLock;
import java.nio.channels.OverlappingFileLockException;
import java.nio.file.FileAlreadyExistsException;
import java.nio.file.FileSystemException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * A cache with a file for each sample, which any number of streams use at once. They count its
 * bytes together, in a mapped file. It deletes only files that it has named.
 */
public final class DiskCache implements Cache {
  public static final long MAX_DEFAULT_BYTES = 100L << 30;

  private static final Pattern OWN_NAME = Pattern.compile("[0-9a-f]{32}(\\.[0-9a-f]+\\.part)?");
  private static final Duration ABANDONED_AFTER = Duration.ofHours(1);
  private static final VarHandle COUNT = JAVA_LONG.varHandle();

  private final Path folder;
  private final long limit;
  private final Consumer<String> warn;
  private final MemorySegment usage;
  private final AtomicBoolean hasFailed = new AtomicBoolean();

  DiskCache(Path folder, OptionalLong bytes, Consumer<String> warn) throws IOException {
    this.folder = Files.createDirectories(folder);
    this.warn = warn;
    try (FileChannel channel = FileChannel.open(folder.resolve("usage"), CREATE, READ, WRITE)) {
      // Allocate the block now: on a full disk, writing through the mapping would fault.
      if (channel.size() <= Long.BYTES) {
        channel.write(ByteBuffer.allocate(1), Long.BYTES);
      }
      usage = channel.map(FileChannel.MapMode.READ_WRITE, 0, Long.BYTES, Arena.ofAuto());
    }
    long counted = add(0);
    limit =
        bytes.orElse(Math.min(MAX_DEFAULT_BYTES, (folder.toFile().getUsableSpace() + counted) / 2));
    Instant now = Instant.now();
    Thread.ofPlatform().name("batchbus-cache").daemon().start(() -> recount(counted, now));
  }

  /** Crashes, and users who delete entries, leave the count wrong. */
  private void recount(long counted, Instant at) {
    try (FileChannel channel = FileChannel.open(folder.resolve("recount"), CREATE, WRITE);
        FileLock lock = channel.tryLock();
        Stream<Path> files = Files.walk(folder, 2)) {
      if (lock != null) {
        long found =
            files
                .filter(file -> OWN_NAME.matcher(file.getFileName().toString()).matches())
                .mapToLong(file -> sizeAt(file, at))
                .sum();
        add(found - counted);
      }
    } catch (IOException | UncheckedIOException | OverlappingFileLockException e) {
      // The count stays as it is until the next start.
    }
  }

  private static long sizeAt(Path file, Instant at) {
    try {
      BasicFileAttributes attributes = Files.readAttributes(file, BasicFileAttributes.class);
      Instant written = attributes.lastModifiedTime().toInstant();
      if (written.isBefore(at.minus(ABANDONED_AFTER))
          && file.toString().endsWith(ChecksummedFile.UNFINISHED)) {
        Files.delete(file);
        return 0;
      }
      return written.isBefore(at) ? attributes.size() : 0;
    } catch (IOException e) {
      return 0;
    }
  }

  private Path fileOf(String key) {
    String name = ChecksummedFile.nameFor(key);
    return folder.resolve(name.substring(0, 2)).resolve(name);
  }

  @Override
  public boolean mayHave(String key) {
    return Files.exists(fileOf(key));
  }

  @Override
  public boolean has(String key, String version) {
    try {
      return ChecksummedFile.hasLabel(fileOf(key), key + "\0" + version);
    } catch (IOException e) {
      return false;
    }
  }

  @Override
  public Optional<StoredSample> get(String key, String version, ReadBuffer buffer) {
    Path file = fileOf(key);
    try {
      Optional<MemorySegment> entry = ChecksummedFile.read(file, key + "\0" + version, buffer);
      if (entry.isEmpty()) {
        delete(file);
      }
      return entry.map(content -> new StoredSample(CacheEntry.unpack(content), version));
    } catch (IOException e) {
      return Optional.empty();
    }
  }

  private void delete(Path file) {
    try {
      long size = Files.size(file);
      Files.delete(file);
      add(-size);
    } catch (IOException e) {
      // Another stream has deleted it, or the folder cannot be written.
    }
  }

  @Override
  public void put(String key, StoredSample sample) {
    List<MemorySegment> pieces = CacheEntry.pack(sample.parts());
    long size = ChecksummedFile.HEADER_BYTES + CacheEntry.sizeOf(pieces);
    Path file = fileOf(key);
    if (!Files.isDirectory(folder)) {
      add(-bytes()); // The user has deleted it, and its entries would go on counting as full.
    }
    if (Files.exists(file) && !has(key, sample.version())) {
      delete(file);
    }
    if (!hasSpaceFor(size) || Files.exists(file)) {
      return;
    }
    boolean isKept = false;
    try {
      if (add(size) <= limit) {
        if (!Files.isDirectory(Objects.requireNonNull(file.getParent()))) {
          Files.createDirectories(Objects.requireNonNull(file.getParent()));
        }
        ChecksummedFile.write(file, key + "\0" + sample.version(), pieces);
        isKept = true;
      }
    } catch (IOException e) {
      if (!(e instanceof FileAlreadyExistsException && Files.exists(file))
          && !hasFailed.getAndSet(true)) {
        String why = e instanceof FileSystemException known ? known.getReason() : e.getMessage();
        warn.accept(
            Printable.of(
                "the cache in %s takes no more: %s. Free some space, or choose another --cache-dir"
                    .formatted(
                        folder, Objects.requireNonNullElse(why, e.getClass().getSimpleName()))));
      }
    } finally {
      add(isKept ? 0 : -size);
    }
  }

  private long add(long bytes) {
    return (long) COUNT.getAndAdd(usage, 0L, bytes) + bytes;
  }

  @Override
  public boolean hasSpaceFor(long bytes) {
    return !hasFailed.get() && bytes() + bytes <= limit;
  }

  @Override
  public long bytes() {
    return Math.max(0, (long) COUNT.getVolatile(usage, 0L));
  }

  @Override
  public long capacity() {
    return Math.min(limit, folder.toFile().getUsableSpace() + bytes());
  }
}
