package io.batchbus.pipeline.codec;

import io.batchbus.pipeline.fetch.SampleFetcher;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.storage.LocalFiles;
import io.batchbus.pipeline.storage.Scratch;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.StoredSample;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Optional;
import org.apache.commons.io.IOUtils;

/** Opens one thread's audio or video files. A local one is not read until its decoder asks. */
public final class FileOpener implements AutoCloseable {
  /** A sample's file, and its other parts. */
  public record Opened(SampleFile file, StoredSample parts, Optional<FileChannel> channel)
      implements AutoCloseable {
    @Override
    public void close() {
      channel.ifPresent(IOUtils::closeQuietly);
    }
  }

  private final SampleFetcher fetcher;
  private final Scratch buffer = new Scratch();

  public FileOpener(SampleFetcher fetcher) {
    this.fetcher = fetcher;
  }

  public Opened open(int sample, StoredSample fetched) throws BadSampleException {
    Catalog catalog = fetcher.catalog();
    Optional<Path> path =
        fetched.equals(StoredSample.NOTHING) && fetcher.raw.isEmpty()
            ? catalog.localFile(sample)
            : Optional.empty();
    StoredSample parts =
        path.isPresent() ? fetched : fetcher.readUnlessFetched(sample, fetched, buffer);
    String version =
        parts.version().isEmpty() ? catalog.version(sample).orElse("") : parts.version();
    // The segments of a recording share what a scan of it finds.
    Object content = catalog.segment(sample).isPresent() ? catalog.key(sample) : sample;
    String identity = content + " " + version;
    if (path.isEmpty()) {
      MemorySegment file = catalog.mediaOf(parts);
      return new Opened(
          SampleFile.of(identity + " " + file.byteSize(), file), parts, Optional.empty());
    }
    try {
      long size = Files.size(path.get());
      FileChannel channel = FileChannel.open(path.get());
      SampleFile file = new SampleFile(identity, size, (at, target) -> read(channel, at, target));
      return new Opened(file, parts, Optional.of(channel));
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
    buffer.close();
  }
}
