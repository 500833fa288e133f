package io.batchbus.pipeline.rows;

import io.batchbus.pipeline.catalog.Catalog;
import io.batchbus.pipeline.decode.Scratch;
import io.batchbus.pipeline.fetch.Shelf;
import io.batchbus.pipeline.media.Stored;
import io.batchbus.pipeline.storage.LocalFiles;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Fetched;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Objects;
import java.util.Optional;
import org.apache.commons.io.IOUtils;

/** Opens one thread's audio or video files. A local one is not read until its decoder asks. */
final class FileOpener implements AutoCloseable {
  /** A sample's file, and its other parts. */
  record Opened(Stored file, Fetched parts, Optional<FileChannel> channel)
      implements AutoCloseable {
    @Override
    public void close() {
      channel.ifPresent(IOUtils::closeQuietly);
    }
  }

  private final Shelf shelf;
  private final Scratch room = new Scratch();

  FileOpener(Shelf shelf) {
    this.shelf = shelf;
  }

  Opened open(int sample, Fetched fetched) throws BadSampleException {
    Catalog catalog = shelf.catalog();
    Optional<Path> path =
        fetched.equals(Fetched.NOTHING) && shelf.raw.isEmpty()
            ? catalog.localFile(sample)
            : Optional.empty();
    Fetched parts =
        path.isPresent() || !fetched.equals(Fetched.NOTHING) ? fetched : shelf.read(sample, room);
    String identity =
        sample
            + " "
            + (parts.version().isEmpty() ? catalog.version(sample).orElse("") : parts.version());
    if (path.isEmpty()) {
      MemorySegment file = Objects.requireNonNull(parts.parts().get(catalog.mediaPart(parts)));
      return new Opened(Stored.of(identity + " " + file.byteSize(), file), parts, Optional.empty());
    }
    try {
      long size = Files.size(path.get());
      FileChannel channel = FileChannel.open(path.get());
      return new Opened(
          new Stored(identity, size, (at, target) -> read(channel, at, target)),
          parts,
          Optional.of(channel));
    } catch (IOException e) {
      throw LocalFiles.bad(e);
    }
  }

  private static void read(FileChannel channel, long position, MemorySegment target)
      throws BadSampleException {
    try {
      if (LocalFiles.read(channel, position, target).byteSize() < target.byteSize()) {
        throw new BadSampleException("the file shrank while it was read");
      }
    } catch (IOException e) {
      throw LocalFiles.bad(e);
    }
  }

  @Override
  public void close() {
    room.close();
  }
}
