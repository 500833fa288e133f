package io.batchbus.pipeline.storage;

import io.batchbus.BatchbusException;
import io.batchbus.os.linux.ProcessLimits;
import io.batchbus.source.BadSampleException;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.AccessDeniedException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Reads a sample's file straight into a decoder's memory. */
public final class LocalFiles {
  public static final int MAX_BYTES = 1 << 30;

  /** Where one of a sample's parts lies in its shard. */
  public record Part(String name, long offset, long size) {}

  private LocalFiles() {}

  public static MemorySegment read(Path path, ReadBuffer buffer) throws BadSampleException {
    try (FileChannel channel = FileChannel.open(path)) {
      long size = channel.size();
      requireSane(size);
      return read(channel, 0, buffer.take(size).asSlice(0, size));
    } catch (IOException e) {
      throw bad(e);
    }
  }

  /** Reads a sample's parts, by their names. A shard that fails or has changed ends the stream. */
  public static Map<String, MemorySegment> read(Blob shard, List<Part> parts, ReadBuffer buffer) {
    MemorySegment memory = buffer.take(parts.stream().mapToLong(Part::size).sum());
    Map<String, MemorySegment> contents = new HashMap<>();
    try (FileChannel channel = FileChannel.open(Path.of(shard.name()))) {
      for (Part part : parts) {
        contents.put(part.name(), read(channel, part.offset(), memory.asSlice(0, part.size())));
        memory = memory.asSlice(part.size());
      }
      shard.requireUnchanged();
      return contents;
    } catch (IOException | BadSampleException e) {
      ProcessLimits.throwIfReached(e);
      throw new BatchbusException(
          "cannot read %s: %s. Check it, and start the stream again"
              .formatted(shard, Printable.of(e)),
          e);
    }
  }

  /** Returns the part of the target that was filled before the file ended. */
  public static MemorySegment read(FileChannel channel, long from, MemorySegment target)
      throws IOException {
    ByteBuffer buffer = target.asByteBuffer();
    for (int count = 0; buffer.hasRemaining() && count >= 0; ) {
      count = channel.read(buffer, from + buffer.position());
    }
    return target.asSlice(0, buffer.position());
  }

  public static String versionOf(Path path) throws BadSampleException {
    try {
      return LocalStore.blob(path, Files.readAttributes(path, BasicFileAttributes.class)).version();
    } catch (IOException e) {
      throw bad(e);
    }
  }

  public static void requireSane(long size) throws BadSampleException {
    if (size > MAX_BYTES) {
      throw new BadSampleException(
          "the file has %s, and the limit is %s"
              .formatted(Units.bytes(size), Units.bytes(MAX_BYTES)));
    }
  }

  public static BadSampleException bad(IOException e) {
    ProcessLimits.throwIfReached(e);
    return new BadSampleException(
        switch (e) {
          case NoSuchFileException _ -> "the file is gone, or is a broken link";
          case AccessDeniedException _ -> "this user may not read the file";
          default -> "cannot read the file: " + e.getMessage();
        },
        e);
  }
}
