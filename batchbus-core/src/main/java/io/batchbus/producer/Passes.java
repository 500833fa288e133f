package io.batchbus.producer;

import io.batchbus.protocol.Frame;
import java.util.Collections;
import java.util.Iterator;
import org.jspecify.annotations.Nullable;

/** Answers the server's orders from an iterable, with a new iterator for each pass. */
final class Passes implements AutoCloseable {
  private final Iterable<?> source;
  private final Filler filler;
  private final RowFinder finder = new RowFinder();
  private Iterator<?> batches = Collections.emptyIterator();
  private long pass = -1;
  private boolean hadBatches;

  Passes(Iterable<?> source, Filler filler) {
    this.source = source;
    this.filler = filler;
  }

  /** Fills blocks until the stream's end throws. */
  void run() {
    while (true) {
      Frame.Fill order = filler.nextOrder();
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
        filler.quit(false, "has used up its producer's batches. Each iterator() must start again");
      } else {
        filler.endPass();
      }
    }
  }

  private void share(Frame.Fill order, @Nullable Object batch) {
    try {
      filler.fill(order, finder.mark(Capture.of(batch)));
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
