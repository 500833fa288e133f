package io.batchbus.djl;

import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.training.dataset.Batch;
import ai.djl.training.dataset.Dataset;
import ai.djl.translate.Batchifier;
import ai.djl.util.Progress;
import io.batchbus.reader.BatchReader;
import io.batchbus.reader.SharedBatch;
import java.util.Iterator;
import org.jspecify.annotations.Nullable;

/**
 * A stream as a DJL dataset. The field {@code label} is a batch's labels, and the other fields but
 * {@code index} are its data.
 *
 * {@snippet :
 * EasyTrain.fit(trainer, epochs, SharedDataset.of("train", 64), SharedDataset.of("val", 256));
 * }
 *
 * <p>A large array is the stream's memory itself, and lasts until the manager that it is attached
 * to closes. A slice or reshape of it shares that memory: {@code duplicate()} one that must last
 * longer.
 */
public final class SharedDataset implements Dataset, AutoCloseable {
  private final BatchReader reader;

  private SharedDataset(BatchReader reader) {
    this.reader = reader;
  }

  /** Attaches to the stream with that name. */
  public static SharedDataset of(String stream, int batchSize) {
    return of(BatchReader.from(stream).batchSize(batchSize).open());
  }

  /** Takes over a reader, with whatever options it has. */
  public static SharedDataset of(BatchReader reader) {
    return new SharedDataset(reader);
  }

  /** Returns the samples in an epoch. */
  public long size() {
    return reader.sampleCount();
  }

  /** Returns batches of which each pass is one epoch. */
  @Override
  public Iterable<Batch> getData(NDManager manager) {
    return () -> new Epoch(manager);
  }

  /** Does nothing: the stream's server prepares the data. */
  @Override
  public void prepare(@Nullable Progress progress) {}

  /** Leaves the stream. Batches that are still open stay valid. */
  @Override
  public void close() {
    reader.close();
  }

  private final class Epoch implements Iterator<Batch> {
    private final Iterator<SharedBatch> batches = reader.iterator();
    private final NDManager parent;
    private long samples;

    Epoch(NDManager parent) {
      this.parent = parent;
    }

    @Override
    public boolean hasNext() {
      return batches.hasNext();
    }

    @Override
    public Batch next() {
      SharedBatch shared = batches.next();
      try (LentArrays arrays = new LentArrays(shared)) {
        NDManager manager = parent.newSubManager();
        NDList data = new NDList();
        NDList labels = new NDList();
        for (String field : shared.fields()) {
          if (!field.equals("index")) {
            (field.equals("label") ? labels : data).add(arrays.create(field, manager));
          }
        }
        samples += shared.size();
        return new Batch(
            manager,
            data,
            labels,
            shared.size(),
            Batchifier.STACK,
            Batchifier.STACK,
            samples,
            size());
      }
    }
  }
}
