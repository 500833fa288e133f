package io.batchbus.djl;

import ai.djl.ndarray.NDManager;
import ai.djl.training.dataset.BatchSampler;
import ai.djl.training.dataset.RandomAccessDataset;
import ai.djl.training.dataset.RandomSampler;
import ai.djl.training.dataset.SequenceSampler;
import ai.djl.translate.StackBatchifier;
import java.lang.reflect.Field;
import java.util.Optional;

/** How a dataset draws its batches, if the stream can do that in its place. */
record Sampling(int batchSize, boolean shuffled) {
  /** DJL has no getters for these. If a release hides or renames them, the source is sequential. */
  static Optional<Sampling> of(RandomAccessDataset dataset) {
    try {
      Class<?> base = RandomAccessDataset.class;
      Class<?> owner = dataset.getClass().getMethod("getData", NDManager.class).getDeclaringClass();
      if (dataset.size() > 0
          && owner.getPackage().equals(base.getPackage())
          && read(base, "dataBatchifier", dataset) instanceof StackBatchifier
          && read(base, "labelBatchifier", dataset) instanceof StackBatchifier
          && read(base, "sampler", dataset) instanceof BatchSampler batches
          && batches.getClass() == BatchSampler.class) {
        Class<?> order = read(BatchSampler.class, "subSampler", batches).getClass();
        if (order == RandomSampler.class || order == SequenceSampler.class) {
          return Optional.of(new Sampling(batches.getBatchSize(), order == RandomSampler.class));
        }
      }
      return Optional.empty();
    } catch (ReflectiveOperationException e) {
      return Optional.empty();
    }
  }

  private static Object read(Class<?> owner, String name, Object instance)
      throws ReflectiveOperationException {
    Field field = owner.getDeclaredField(name);
    boolean _ = field.trySetAccessible();
    return field.get(instance);
  }
}
