package io.batchbus.parquet;

import dev.hardwood.internal.metadata.PageHeader.PageType;
import dev.hardwood.internal.reader.Dictionary;
import dev.hardwood.internal.reader.DictionaryParser;
import dev.hardwood.internal.reader.HardwoodContextImpl;
import dev.hardwood.internal.reader.Page;
import dev.hardwood.internal.reader.PageDecoder;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Scratch;
import io.batchbus.pipeline.storage.Storage;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.channels.Channels;
import java.nio.channels.ReadableByteChannel;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import org.jspecify.annotations.Nullable;

/**
 * Decodes a whole chunk of any codec and encoding, one page at a time. Hardwood's public readers
 * are made for small values: they keep eight pages and several batches in flight, and copy each
 * value of a dictionary for each of its rows.
 */
record ChunkDecoder(Storage storage, Blob file, HardwoodContextImpl context) {
  /** Few, since Hardwood keeps buffers of a page's size in each thread that has decoded one. */
  private static final ExecutorService THREADS =
      Executors.newFixedThreadPool(
          Math.ceilDiv(Runtime.getRuntime().availableProcessors(), 4),
          Thread.ofPlatform().name("batchbus-parquet").daemon().factory());

  /** Returns each row's value. */
  List<byte @Nullable []> decode(Chunk chunk) throws IOException {
    PageDecoder decoder =
        new PageDecoder(chunk.metadata(), chunk.column(), context.decompressorFactory());
    List<byte @Nullable []> values = new ArrayList<>();
    @Nullable Dictionary[] dictionary = {null};
    // Unlike malloc's memory, a mapping goes back to the system when it is closed.
    try (InputStream stored = storage.open(file, chunk.start(), chunk.end());
        Scratch scratch = new Scratch()) {
      chunk.forEachPage(
          stored,
          (page, input) -> {
            long size = page.end() - page.start();
            ByteBuffer bytes = fill(scratch.take(size).asSlice(0, size).asByteBuffer(), input);
            if (page.header().type() == PageType.DICTIONARY_PAGE) {
              dictionary[0] =
                  run(
                      () ->
                          DictionaryParser.parse(bytes, chunk.column(), chunk.metadata(), context));
            } else if (page.rows() > 0) {
              Page decoded = run(() -> decoder.decodePage(bytes, dictionary[0]));
              values.addAll(Arrays.asList(((Page.ByteArrayPage) decoded).values()));
            }
          });
    }
    return values;
  }

  private static ByteBuffer fill(ByteBuffer target, InputStream input) throws IOException {
    ReadableByteChannel channel = Channels.newChannel(input);
    while (target.hasRemaining()) {
      if (channel.read(target) < 0) {
        throw new EOFException("it is cut off");
      }
    }
    return target.flip();
  }

  /** An interrupt does not end the wait, since a codec may still be reading the page's memory. */
  private static <T> T run(Callable<T> work) throws IOException {
    FutureTask<T> task = new FutureTask<>(work);
    CompletableFuture.runAsync(task, THREADS).join();
    if (task.state() == Future.State.SUCCESS) {
      return task.resultNow();
    }
    if (task.exceptionNow() instanceof Error error) {
      throw error;
    }
    throw new IOException(task.exceptionNow().getMessage(), task.exceptionNow());
  }
}
