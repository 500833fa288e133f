package io.batchbus.parquet;

import dev.hardwood.internal.metadata.PageHeader.PageType;
import dev.hardwood.internal.reader.Dictionary;
import dev.hardwood.internal.reader.DictionaryParser;
import dev.hardwood.internal.reader.HardwoodContextImpl;
import dev.hardwood.internal.reader.Page;
import dev.hardwood.internal.reader.PageDecoder;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Storage;
import java.io.DataInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.InterruptedIOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import org.jspecify.annotations.Nullable;

/**
 * Decodes a whole chunk of any codec and encoding, one page at a time. Hardwood's public readers
 * are made for small values: they keep eight pages and several batches in flight, and copy each
 * value of a dictionary for each of its rows.
 */
record ChunkDecoder(Storage storage, Blob file, HardwoodContextImpl context) {
  /** Returns each row's value. */
  List<byte @Nullable []> decode(Chunk chunk) throws IOException {
    // Hardwood keeps buffers of a page's size for as long as the thread lives.
    FutureTask<List<byte @Nullable []>> task = new FutureTask<>(() -> decodeHere(chunk));
    Thread.ofPlatform().name("batchbus-parquet").daemon().start(task);
    try {
      return task.get();
    } catch (ExecutionException e) {
      if (e.getCause() instanceof Error error) {
        throw error;
      }
      throw new IOException(Objects.requireNonNull(e.getCause()).getMessage(), e.getCause());
    } catch (InterruptedException e) {
      task.cancel(true);
      Thread.currentThread().interrupt();
      throw new InterruptedIOException("the stream is ending");
    }
  }

  private List<byte @Nullable []> decodeHere(Chunk chunk) throws IOException {
    PageDecoder decoder =
        new PageDecoder(chunk.metadata(), chunk.column(), context.decompressorFactory());
    List<byte @Nullable []> values = new ArrayList<>();
    @Nullable Dictionary[] dictionary = {null};
    try (InputStream stored = storage.open(file, chunk.start(), chunk.end())) {
      chunk.forEachPage(
          stored,
          (page, input) -> {
            ByteBuffer bytes = ByteBuffer.allocate(Math.toIntExact(page.end() - page.start()));
            new DataInputStream(input).readFully(bytes.array());
            if (page.header().type() == PageType.DICTIONARY_PAGE) {
              dictionary[0] =
                  DictionaryParser.parse(bytes, chunk.column(), chunk.metadata(), context);
            } else if (page.rows() > 0) {
              Page decoded = decoder.decodePage(bytes, dictionary[0]);
              values.addAll(Arrays.asList(((Page.ByteArrayPage) decoded).values()));
            }
          });
    }
    return values;
  }
}
