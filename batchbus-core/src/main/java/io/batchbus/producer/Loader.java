package io.batchbus.producer;

import io.batchbus.BatchbusException;
import io.batchbus.parcel.Parcel;
import io.batchbus.protocol.Frame;
import java.util.List;
import java.util.function.Function;

/** What a Java producer makes its batches with. */
sealed interface Loader {
  /** Fills blocks until the stream's end throws. */
  void serve(Filler filler);

  record Sequential(Iterable<?> batches) implements Loader {
    @Override
    public void serve(Filler filler) {
      try (Passes passes = new Passes(batches, filler)) {
        passes.run();
      }
    }
  }

  record Indexed(long samples, int batchSize, Function<List<Long>, ?> fetch) implements Loader {
    @Override
    public void serve(Filler filler) {
      RowFinder finder = new RowFinder();
      while (true) {
        Frame.Fill order = filler.nextOrder();
        Object batch = fetch.apply(List.copyOf(order.samples()));
        try {
          Parcel parcel = finder.mark(Capture.of(batch), order.samples().size());
          if (!parcel.whyNotRows().isEmpty()) {
            throw new BatchbusException(
                "its batches are not one row for each sample: %s. Serve them as an Iterable"
                    .formatted(parcel.whyNotRows()));
          }
          filler.fill(order, parcel);
        } finally {
          Passes.closeIfCloseable(batch);
        }
      }
    }
  }
}
