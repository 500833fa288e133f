package io.batchbus.producer;

import io.batchbus.batch.BatchEncoder;
import io.batchbus.batch.EncodedBatch;
import io.batchbus.os.linux.Descriptor;
import io.batchbus.os.linux.Mapping;
import io.batchbus.os.linux.UnixSocket;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.ServerLink;
import io.batchbus.protocol.StreamDirectory;
import java.time.Duration;

/** A producer's connection to its server: it takes orders, and writes batches into the pool. */
final class BlockWriter implements AutoCloseable {
  private static final Duration PULSE = Duration.ofMillis(500);
  private static final Duration FOR_EVER = Duration.ofDays(100_000);
  private static final int MAX_MESSAGE = 20_000;

  private final ServerLink link;
  private final Mapping pool;
  private final Thread heart =
      Thread.ofPlatform().name("batchbus-pulse").daemon().unstarted(this::pulse);

  BlockWriter(StreamDirectory directory, String name) {
    UnixSocket socket =
        directory.connect(name).orElseThrow(() -> directory.notFound(name, "It was stopped"));
    link = new ServerLink(name, socket, FOR_EVER, new Frame.Produce(true));
    try {
      long bytes = link.answer(Frame.Welcome.class).fileBytes();
      try (Descriptor file = link.takeDescriptor()) {
        pool = Mapping.writable(file, bytes);
      }
    } catch (RuntimeException e) {
      link.close();
      throw e;
    }
    heart.start();
  }

  /** Throws once the stream has ended. */
  Frame.Fill nextOrder() {
    return link.answer(Frame.Fill.class);
  }

  void fill(Frame.Fill order, EncodedBatch encoded) {
    BatchEncoder packing = new BatchEncoder(encoded);
    long offset = order.offset();
    if (packing.byteSize() > order.bytes()) {
      link.send(new Frame.Grow(packing.byteSize()));
      offset = link.answer(Frame.Grown.class).offset();
    }
    packing.write(pool.memory().asSlice(offset, packing.byteSize()));
    link.send(new Frame.Filled(encoded.rows(), false));
  }

  void endPass() {
    link.send(new Frame.Filled(0, true));
  }

  /** Ends the stream. A reason follows its name in a sentence. */
  void quit(boolean failed, String message) {
    link.send(
        new Frame.Quit(failed, message.substring(0, Math.min(message.length(), MAX_MESSAGE))));
  }

  private void pulse() {
    try {
      while (true) {
        Thread.sleep(PULSE);
        link.send(new Frame.Pulse(""));
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }

  @Override
  public void close() {
    heart.interrupt();
    link.close();
    pool.close();
  }
}
