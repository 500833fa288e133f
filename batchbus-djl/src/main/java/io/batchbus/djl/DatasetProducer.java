package io.batchbus.djl;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.training.dataset.Batch;
import ai.djl.training.dataset.Dataset;
import ai.djl.training.dataset.RandomAccessDataset;
import ai.djl.training.dataset.Sampler;
import ai.djl.translate.TranslateException;
import io.batchbus.BatchbusException;
import io.batchbus.producer.BatchProducer;
import io.batchbus.reader.SharedTensor;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.util.Iterator;
import java.util.List;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Serves any DJL dataset as a stream. Its batches have the fields {@code data} and {@code label},
 * each a tensor, or a list if there is not exactly one. A {@link RandomAccessDataset} with the
 * usual sampling and batchifiers is an {@linkplain BatchProducer#indexed indexed} source.
 *
 * {@snippet :
 * DatasetProducer.of(dataset, manager, "train").serve(10);
 * }
 */
public final class DatasetProducer {
  private DatasetProducer() {}

  /**
   * Prepares the dataset, and returns a producer on which more options can be set.
   *
   * @throws BatchbusException if the dataset cannot be prepared, or the name is not valid
   */
  public static BatchProducer of(Dataset dataset, NDManager manager, String stream) {
    try {
      dataset.prepare();
    } catch (IOException | TranslateException e) {
      throw new BatchbusException("the dataset cannot be prepared: " + e, e);
    }
    Iterable<Rows> batches = () -> new Epoch(dataset::getData, manager.newSubManager());
    if (!(dataset instanceof RandomAccessDataset sized)) {
      return BatchProducer.of(batches, stream);
    }
    return Sampling.of(sized)
        .map(
            sampling ->
                BatchProducer.indexed(
                        sized.size(), sampling.batchSize(), new Fetcher(sized, manager), stream)
                    .shuffle(sampling.shuffled()))
        .orElseGet(() -> BatchProducer.of(batches, stream).sampleCount(sized.size()));
  }

  /**
   * Fetches samples by number. A batch's memory lasts until the next fetch, or the manager's end.
   */
  private static final class Fetcher implements Function<List<Long>, Rows> {
    private final RandomAccessDataset dataset;
    private final NDManager manager;
    private @Nullable Epoch latest;

    Fetcher(RandomAccessDataset dataset, NDManager manager) {
      this.dataset = dataset;
      this.manager = manager;
    }

    @Override
    public Rows apply(List<Long> samples) {
      if (latest != null) {
        latest.close();
      }
      latest =
          new Epoch(own -> dataset.getData(own, new OneBatch(samples)), manager.newSubManager());
      return latest.next();
    }
  }

  private record OneBatch(List<Long> samples) implements Sampler {
    @Override
    public Iterator<List<Long>> sample(RandomAccessDataset dataset) {
      return List.of(samples).iterator();
    }

    @Override
    public int getBatchSize() {
      return samples.size();
    }
  }

  private interface Opener {
    Iterable<Batch> open(NDManager manager) throws IOException, TranslateException;
  }

  /** Python sees it as a named tuple. */
  record Rows(Object data, Object label) {}

  private static final class Epoch implements Iterator<Rows>, AutoCloseable {
    private final NDManager manager;
    private final Iterator<Batch> batches;
    private @Nullable Batch latest;

    Epoch(Opener dataset, NDManager manager) {
      this.manager = manager;
      try {
        batches = dataset.open(manager).iterator();
      } catch (IOException | TranslateException e) {
        manager.close();
        throw new IllegalStateException("the dataset gives no data", e);
      }
    }

    @Override
    public boolean hasNext() {
      return batches.hasNext();
    }

    @Override
    public Rows next() {
      if (latest != null) {
        latest.close(); // Only now: the last batch's tensors were its memory.
      }
      Batch batch = batches.next();
      latest = batch;
      return new Rows(tensors(batch.getData()), tensors(batch.getLabels()));
    }

    private static Object tensors(@Nullable NDList arrays) {
      List<SharedTensor> tensors =
          arrays == null ? List.of() : arrays.stream().map(Epoch::tensor).toList();
      return tensors.size() == 1 ? tensors.getFirst() : tensors;
    }

    private static SharedTensor tensor(NDArray array) {
      return SharedTensor.of(
          DataTypes.toElementType(array.getDataType()),
          MemorySegment.ofBuffer(array.toByteBuffer()),
          array.getShape().getShape());
    }

    @Override
    public void close() {
      manager.close();
    }
  }
}
