package io.batchbus.parquet;

import dev.hardwood.internal.metadata.PageHeader.PageType;
import dev.hardwood.internal.reader.Dictionary;
import dev.hardwood.internal.reader.DictionaryParser;
import dev.hardwood.internal.reader.HardwoodContextImpl;
import dev.hardwood.internal.reader.Page;
import dev.hardwood.internal.reader.PageDecoder;
import io.batchbus.parquet.ChunkIndex.Value;
import io.batchbus.parquet.PageContent.Stored;
import io.batchbus.pipeline.source.parquet.Spill;
import io.batchbus.pipeline.storage.Scratch;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.channels.Channels;
import java.nio.channels.ReadableByteChannel;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.WeakHashMap;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import org.jspecify.annotations.Nullable;

/**
 * Decodes a chunk that {@link ChunkUnpacker} cannot, a whole page at a time. Hardwood's public
 * readers are made for small values: they keep eight pages and several batches in flight, and copy
 * each value of a dictionary for each of its rows.
 */
record ChunkDecoder(HardwoodContextImpl context) {
  /** Few, since Hardwood keeps buffers of a page's size in each thread that has decoded one. */
  private static final ExecutorService THREADS =
      Executors.newFixedThreadPool(
          Math.ceilDiv(Runtime.getRuntime().availableProcessors(), 4),
          Thread.ofPlatform().name("batchbus-parquet").daemon().factory());

  /** Takes the chunk's bytes, and returns where in the spill each row's value now lies. */
  List<Optional<Value>> decode(Chunk chunk, InputStream stored, Spill spill) throws IOException {
    PageDecoder decoder =
        new PageDecoder(chunk.metadata(), chunk.column(), context.decompressorFactory());
    List<Optional<Value>> values = new ArrayList<>();
    // Rows with the same entry of the dictionary have the same array, which is written once.
    @SuppressWarnings("UndefinedEquals")
    Map<byte[], Value> written = new WeakHashMap<>();
    @Nullable Dictionary[] dictionary = {null};
    // Unlike malloc's memory, a mapping goes back to the system when it is closed.
    try (Scratch scratch = new Scratch()) {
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
              for (byte[] value : ((Page.ByteArrayPage) decoded).values()) {
                values.add(
                    Optional.ofNullable(value)
                        .map(found -> written.computeIfAbsent(found, _ -> write(found, spill))));
              }
            }
          });
    }
    return values;
  }

  private static Value write(byte[] value, Spill spill) {
    Stored place = new Stored(spill.size(), value.length);
    spill.write(value, 0, value.length);
    return new Value(place, 0, value.length);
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
