package io.batchbus.reader;

import java.lang.foreign.Arena;
import java.util.List;
import java.util.Map;

/**
 * One batch. It is yours until you close it, even after its reader is closed: it never changes
 * under you, and what you write into it nobody else sees. Any thread may use and close it.
 *
 * <p>Close every batch. Its memory is outside the heap, and the garbage collector does not free it.
 */
public final class SharedBatch implements AutoCloseable {
  private final int size;
  private final Map<String, SharedTensor> tensors;
  private final Arena arena;

  SharedBatch(int size, Map<String, SharedTensor> tensors, Arena arena) {
    this.size = size;
    this.tensors = tensors;
    this.arena = arena;
  }

  /** Returns the number of rows, which in an epoch's last batch may be under the batch size. */
  public int size() {
    return size;
  }

  public List<String> fields() {
    return List.copyOf(tensors.keySet());
  }

  public SharedTensor tensor(String field) {
    SharedTensor tensor = tensors.get(field);
    if (tensor == null) {
      throw new IllegalArgumentException(
          "the batch has no field \"%s\". It has: %s"
              .formatted(field, String.join(", ", fields())));
    }
    return tensor;
  }

  @Override
  public synchronized void close() {
    if (arena.scope().isAlive()) {
      arena.close();
    }
  }

  @Override
  public String toString() {
    return "SharedBatch" + tensors;
  }
}
