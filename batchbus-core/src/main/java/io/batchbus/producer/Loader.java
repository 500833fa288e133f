package io.batchbus.producer;

import io.batchbus.BatchbusException;
import io.batchbus.batch.EncodedBatch;
import io.batchbus.protocol.Frame;
import java.util.List;
import java.util.function.Function;

/** What a Java producer makes its batches with. */
sealed interface Loader {
  /** Fills blocks until the stream's end throws. */
  void serve(BlockWriter writer);

  record Sequential(Iterable<?> batches) implements Loader {
    @Override
    public void serve(BlockWriter writer) {
      try (IterableSource passes = new IterableSource(batches, writer)) {
        passes.run();
      }
    }
  }

  record Indexed(long samples, int batchSize, Function<List<Long>, ?> fetch) implements Loader {
    @Override
    public void serve(BlockWriter writer) {
      RowFinder finder = new RowFinder();
      while (true) {
        Frame.Fill order = writer.nextOrder();
        Object batch = fetch.apply(List.copyOf(order.samples()));
        try {
          EncodedBatch encoded = finder.mark(BatchCapture.of(batch), order.samples().size());
          if (!encoded.whyNotRows().isEmpty()) {
            throw new BatchbusException(
                "its batches are not one row for each sample: %s. Serve them as an Iterable"
                    .formatted(encoded.whyNotRows()));
          }
          writer.fill(order, encoded);
        } finally {
          IterableSource.closeIfCloseable(batch);
        }
      }
    }
  }
}
