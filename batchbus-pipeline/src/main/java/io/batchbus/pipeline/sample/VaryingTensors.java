package io.batchbus.pipeline.sample;

import io.batchbus.ElementType;
import io.batchbus.os.linux.Mapping;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Queue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;

/**
 * Holds the values of a hidden field whose shape differs from row to row. The row has only a slot
 * for each, by whose address any thread finds it.
 */
public final class VaryingTensors implements AutoCloseable {
  /** Memory of this size is reused. It costs nothing until it is written. */
  private static final long USUAL_BYTES = 4 << 20;

  /** Values with their shape. */
  public record Tensor(MemorySegment memory, List<Integer> shape) {}

  private record Held(Mapping mapping, Tensor tensor) {}

  private final ElementType type;
  private final Map<Long, Held> held = new ConcurrentHashMap<>();
  private final Queue<Mapping> spare = new ConcurrentLinkedQueue<>();

  public VaryingTensors(ElementType type) {
    this.type = type;
  }

  public ElementType type() {
    return type;
  }

  /** Returns memory for the slot. It replaces what a row that turned out bad has left there. */
  public MemorySegment allocate(MemorySegment slot, List<Integer> shape) {
    release(slot);
    long bytes = shape.stream().mapToLong(n -> n).reduce(type.byteSize(), Math::multiplyExact);
    Mapping mapping = bytes <= USUAL_BYTES ? spare.poll() : null;
    if (mapping == null) {
      mapping = Mapping.anonymous(Math.max(bytes, USUAL_BYTES));
    }
    Tensor tensor = new Tensor(mapping.memory().asSlice(0, bytes), shape);
    held.put(slot.address(), new Held(mapping, tensor));
    return tensor.memory();
  }

  public Tensor in(MemorySegment slot) {
    return Objects.requireNonNull(held.get(slot.address())).tensor();
  }

  public void release(MemorySegment slot) {
    Held old = held.remove(slot.address());
    if (old != null && old.mapping().memory().byteSize() == USUAL_BYTES) {
      spare.add(old.mapping());
    } else if (old != null) {
      old.mapping().close();
    }
  }

  @Override
  public void close() {
    held.values().forEach(each -> spare.add(each.mapping()));
    held.clear();
    for (Mapping mapping; (mapping = spare.poll()) != null; ) {
      mapping.close();
    }
  }
}
