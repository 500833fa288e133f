package io.batchbus.reader;

import io.batchbus.batch.Node;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.ByteBuffer;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * One batch. It is yours until you close it, even after its reader is closed: it never changes
 * under you, and what you write into it nobody else sees. Any thread may use and close it.
 *
 * <p>A field is a key, or a position such as {@code "0"} in a batch that is a list or tuple. Nested
 * ones are joined by dots: {@code "targets.0.boxes"}.
 *
 * <p>Close every batch. Its memory is outside the heap, and the garbage collector does not free it.
 */
public final class SharedBatch implements AutoCloseable {
  private final int size;
  private final Node.Branch root;
  private final Arena arena;

  SharedBatch(int size, Node content, Arena arena) {
    this.size = size;
    this.arena = arena;
    root =
        content instanceof Node.Branch branch
            ? branch
            : Node.Branch.dict(List.of("0"), List.of(content));
  }

  /**
   * Returns the number of rows, which in an epoch's last batch may be under the batch size. It is 1
   * for a whole batch that is not rows.
   */
  public int size() {
    return size;
  }

  /**
   * Returns the outermost fields. A batch that is a single tensor or value has only {@code "0"}.
   */
  public List<String> fields() {
    return root.labels();
  }

  /**
   * Returns a field that is a tensor. It is valid until this batch is closed.
   *
   * @throws IllegalArgumentException if there is no such field, or it is not a tensor
   */
  public SharedTensor tensor(String field) {
    if (get(field) instanceof SharedTensor tensor) {
      return tensor;
    }
    throw new IllegalArgumentException(
        "the field \"%s\" is not a tensor. Read it with get()".formatted(field));
  }

  /**
   * Returns any field: null, or a {@link SharedTensor}, Boolean, Long, BigInteger, Double, String
   * or byte[], or a List or Map of them. A tuple is a list, and a named tuple is a map.
   *
   * @throws IllegalArgumentException if there is no such field
   */
  @SuppressWarnings("exports") // Users need not have the annotation.
  public @Nullable Object get(String field) {
    return present(
        root.find(field)
            .orElseThrow(
                () ->
                    new IllegalArgumentException(
                        "the batch has no field \"%s\". It has: %s"
                            .formatted(field, String.join(", ", fields())))));
  }

  private static @Nullable Object present(Node node) {
    return switch (node) {
      case Node.Value(Node.Bytes(ByteBuffer bytes)) ->
          MemorySegment.ofBuffer(bytes).toArray(ValueLayout.JAVA_BYTE);
      case Node.Value value -> value.value();
      case Node.Tensor tensor ->
          SharedTensor.of(
              tensor.type(), tensor.data(), tensor.shape().stream().mapToLong(n -> n).toArray());
      case Node.Branch list when list.kind() == Node.Kind.LIST || list.kind() == Node.Kind.TUPLE ->
          list.children().stream().<@Nullable Object>map(SharedBatch::present).toList();
      case Node.Branch branch -> {
        Map<@Nullable Object, @Nullable Object> map = new LinkedHashMap<>();
        for (int i = 0; i < branch.keys().size(); i++) {
          map.put(present(branch.keys().get(i)), present(branch.children().get(i)));
        }
        yield Collections.unmodifiableMap(map);
      }
    };
  }

  /** Frees the batch's memory, so that the stream can reuse it. Closing again does nothing. */
  @Override
  public synchronized void close() {
    if (arena.scope().isAlive()) {
      arena.close();
    }
  }

  @Override
  public String toString() {
    return "SharedBatch" + present(root);
  }
}
