package io.batchbus.pipeline.storage;

import io.batchbus.BatchbusException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.time.Duration;
import java.time.Instant;
import java.time.temporal.ChronoField;
import java.util.Map;
import java.util.Objects;
import java.util.UUID;

/**
 * A text that changes whenever a local file or folder does: its inode, and the time of its last
 * change, which no user can set.
 *
 * <p>Two changes within one tick of the file system's clock get the same time. So a stamp stands
 * only for content that is read after that tick has passed.
 */
public final class FileStamp {
  private static final Duration TICK = Duration.ofMillis(20);

  /** For file systems that keep only whole seconds. */
  private static final Duration COARSE_TICK = Duration.ofSeconds(2);

  private FileStamp() {}

  /** Returns the stamp of content that was read since then. In doubt, it equals no other. */
  public static String ofReadSince(Path path, Instant start) {
    try {
      Map<String, Object> attributes = Files.readAttributes(path, "unix:ino,ctime");
      return endOfTick(attributes).isBefore(start) ? stampOf(attributes) : unique();
    } catch (IOException e) {
      return unique();
    }
  }

  /** Returns the stamp of content that is about to be read. It may wait for the tick to pass. */
  public static String beforeReading(Path path) {
    try {
      Map<String, Object> attributes = Files.readAttributes(path, "unix:ino,ctime");
      Duration rest = Duration.between(Instant.now(), endOfTick(attributes));
      if (rest.isPositive() && rest.compareTo(COARSE_TICK) <= 0) {
        Thread.sleep(rest);
      }
      return stampOf(attributes);
    } catch (IOException e) {
      return unique();
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new BatchbusException("interrupted while listing the source", e);
    }
  }

  /** Returns whether a file, or the link that stands for it, was made or changed after then. */
  public static boolean hasChangedSince(Path path, Instant time) {
    return changedAt(path).isAfter(time);
  }

  /** Returns when a file, or the link that stands for it, was last made, moved or changed. */
  public static Instant changedAt(Path path) {
    try {
      return changeTime(Files.readAttributes(path, "unix:ctime", LinkOption.NOFOLLOW_LINKS));
    } catch (IOException e) {
      return Instant.MAX;
    }
  }

  /** Returns whether a file, behind any link, has surely not changed since then. */
  public static boolean isSettledBefore(Path path, Instant time) {
    try {
      return endOfTick(Files.readAttributes(path, "unix:ctime")).isBefore(time);
    } catch (IOException e) {
      return false;
    }
  }

  /** Returns a file's version, made safe from a rewrite that has put the old date back. */
  public static String versionOf(Blob file) {
    if (Storage.isRemote(file.name())) {
      return file.version();
    }
    try {
      Map<String, Object> attributes =
          Files.readAttributes(Path.of(file.name()), "unix:ctime,lastModifiedTime");
      boolean isDatedByWriting =
          Objects.equals(attributes.get("ctime"), attributes.get("lastModifiedTime"));
      return file.version() + (isDatedByWriting ? "" : "/" + attributes.get("ctime"));
    } catch (IOException e) {
      return unique();
    }
  }

  private static Instant changeTime(Map<String, Object> attributes) {
    return ((FileTime) Objects.requireNonNull(attributes.get("ctime"))).toInstant();
  }

  private static Instant endOfTick(Map<String, Object> attributes) {
    Instant changed = changeTime(attributes);
    return changed.plus(changed.get(ChronoField.NANO_OF_SECOND) == 0 ? COARSE_TICK : TICK);
  }

  private static String stampOf(Map<String, Object> attributes) {
    return attributes.get("ino") + "/" + attributes.get("ctime");
  }

  private static String unique() {
    return UUID.randomUUID().toString();
  }
}
