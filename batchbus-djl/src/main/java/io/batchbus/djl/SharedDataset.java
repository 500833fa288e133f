package io.batchbus.djl;

import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.training.dataset.Batch;
import ai.djl.training.dataset.Dataset;
import ai.djl.translate.Batchifier;
import ai.djl.util.Progress;
import io.batchbus.reader.BatchReader;
import io.batchbus.reader.SharedBatch;
import io.batchbus.reader.SharedTensor;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.OptionalLong;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * A stream as a DJL dataset. The tensors in the field {@code label} or {@code labels} are a batch's
 * labels, as is a segmentation stream's {@code mask}, or else those in the last of several unnamed
 * fields. Those in the other fields but {@code index} are its data.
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
  private final PinnedUploads uploads = new PinnedUploads();

  private SharedDataset(BatchReader reader) {
    this.reader = reader;
  }

  /**
   * Attaches to the stream with that name.
   *
   * @throws io.batchbus.BatchbusException as {@link BatchReader.Builder#open} does
   * @throws IllegalArgumentException if the batch size is under 1
   */
  public static SharedDataset of(String stream, int batchSize) {
    return of(BatchReader.from(stream).batchSize(batchSize).open());
  }

  /** Takes over a reader, with whatever options it has. Closing the dataset closes the reader. */
  public static SharedDataset of(BatchReader reader) {
    return new SharedDataset(reader);
  }

  /** Returns the samples in an epoch, if its producer tells. */
  public OptionalLong size() {
    return reader.sampleCount();
  }

  /** See {@link BatchReader#state}. */
  public String state() {
    return reader.state();
  }

  /** See {@link BatchReader#restore}. */
  public void restore(String state) {
    reader.restore(state);
  }

  /**
   * Returns batches of which each pass is one epoch. Each has a sub-manager of that manager, and
   * the caller must close it. Iterating throws what {@link BatchReader#iterator} does.
   */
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
    uploads.close();
  }

  private boolean isLabel(String field, List<String> fields) {
    return field.equals("label")
        || field.equals("labels")
        || reader.maskFields().contains(field)
        || (fields.size() > 1 && field.equals(fields.getLast()) && fields.getFirst().equals("0"));
  }

  private static Stream<SharedTensor> tensorsIn(@Nullable Object value) {
    return switch (value) {
      case SharedTensor tensor -> Stream.of(tensor);
      case List<?> list -> list.stream().flatMap(SharedDataset::tensorsIn);
      case Map<?, ?> map -> map.values().stream().flatMap(SharedDataset::tensorsIn);
      case null, default -> Stream.empty();
    };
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
      try (LentArrays arrays = new LentArrays(shared, uploads)) {
        NDManager manager = parent.newSubManager();
        NDList data = new NDList();
        NDList labels = new NDList();
        List<String> fields = shared.fields();
        for (String field : fields) {
          if (!field.equals("index")) {
            NDList target = isLabel(field, fields) ? labels : data;
            tensorsIn(shared.get(field))
                .forEach(tensor -> target.add(arrays.create(tensor, manager)));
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
            size().orElse(Math.max(samples, 1)));
      }
    }
  }
}
