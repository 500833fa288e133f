package io.batchbus.pipeline.source.manifest;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.LocalFiles;
import io.batchbus.pipeline.storage.UnfinishedFiles;
import io.batchbus.text.Printable;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import org.apache.commons.io.input.BoundedInputStream;

/** Reads a local manifest that is being appended to, up to its last whole row. */
final class WholeLines {
  private static final int MAX_LINE_BYTES = 16 << 20;

  private WholeLines() {}

  static ManifestText of(Blob file, ListingContext context) {
    Path path = Path.of(file.name());
    long end;
    try (FileChannel channel = FileChannel.open(path)) {
      end = endOf(channel, file.size());
    } catch (IOException e) {
      throw new BatchbusException("cannot read %s: %s".formatted(file, Printable.of(e)), e);
    }
    if (end < file.size() && !new UnfinishedFiles().contains(path)) {
      context.warn(
          "the last row of %s has no line end, so it may be unfinished. It is taken once it has one"
              .formatted(file));
    }
    return new ManifestText(
        file.name(),
        () -> BoundedInputStream.builder().setPath(path).setMaxCount(end).get(),
        line -> {
          if (!new UnfinishedFiles().contains(path)) {
            context.warn(
                "%s, line %d, has a quote that is not closed, so it may be unfinished. Close it, or put that cell in quotes and double its own"
                    .formatted(file, line));
          }
          return true;
        });
  }

  private static long endOf(FileChannel channel, long size) throws IOException {
    long from = Math.max(0, size - MAX_LINE_BYTES);
    MemorySegment read =
        LocalFiles.read(channel, from, MemorySegment.ofArray(new byte[(int) (size - from)]));
    String tail = ISO_8859_1.decode(read.asByteBuffer()).toString();
    int end = Math.max(tail.lastIndexOf('\n'), tail.lastIndexOf('\r')) + 1;
    end += tail.startsWith("\0", end) && (from + end) % 2 == 1 ? 1 : 0; // UTF-16.
    // JSON shows its own end, and cannot be read if it is cut off inside.
    boolean isJson = tail.substring(end).strip().matches("(?s)[{\\[].*[}\\]]|]");
    return isJson ? size : from + end;
  }
}
