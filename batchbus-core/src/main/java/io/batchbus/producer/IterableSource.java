package io.batchbus.producer;

import io.batchbus.protocol.Frame;
import java.util.Collections;
import java.util.Iterator;
import org.jspecify.annotations.Nullable;

/** Answers the server's orders from an iterable, with a new iterator for each pass. */
final class IterableSource implements AutoCloseable {
  private final Iterable<?> source;
  private final BlockWriter writer;
  private final RowFinder finder = new RowFinder();
  private Iterator<?> batches = Collections.emptyIterator();
  private long pass = -1;
  private boolean hadBatches;

  IterableSource(Iterable<?> source, BlockWriter writer) {
    this.source = source;
    this.writer = writer;
  }

  /** Fills blocks until the stream's end throws. */
  void run() {
    while (true) {
      Frame.Fill order = writer.nextOrder();
      boolean starts = order.pass() != pass;
      if (starts) {
        close();
        batches = source.iterator();
        pass = order.pass();
      }
      if (batches.hasNext()) {
        hadBatches = true;
        share(order, batches.next());
      } else if (starts && hadBatches) {
        writer.quit(false, "has used up its producer's batches. Each iterator() must start again");
      } else {
        writer.endPass();
      }
    }
  }

  private void share(Frame.Fill order, @Nullable Object batch) {
    try {
      writer.fill(order, finder.mark(BatchCapture.of(batch)));
    } finally {
      closeIfCloseable(batch);
    }
  }

  @Override
  public void close() {
    Iterator<?> old = batches;
    batches = Collections.emptyIterator();
    closeIfCloseable(old);
  }

  static void closeIfCloseable(@Nullable Object thing) {
    if (thing instanceof AutoCloseable resource) {
      try {
        resource.close();
      } catch (Exception e) {
        throw new IllegalStateException("cannot close " + thing.getClass().getName(), e);
      }
    }
  }
}
