package io.batchbus.pipeline.stage;

import static java.lang.foreign.ValueLayout.JAVA_INT;

import io.batchbus.pipeline.sample.VaryingTensors;
import io.batchbus.source.Field;
import io.batchbus.source.RaggedRow;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.function.Function;

/**
 * The field that Python steps read.
 *
 * @param varying holds the values, if they have no fixed shape
 * @param identity is equal in recipes whose input has the same values; absent if that is unknown
 */
public record PythonInput(
    Field field, OptionalInt views, Optional<VaryingTensors> varying, Optional<String> identity) {
  String typeName() {
    return varying.map(each -> each.type().toString()).orElseGet(field::typeName);
  }

  /** Returns one view of a row. Text and bytes have their length as their shape, or -1 for none. */
  VaryingTensors.Tensor valueIn(Function<String, MemorySegment> row, int view) {
    MemorySegment part = partOf(row, view);
    if (varying.isPresent()) {
      return varying.get().in(part);
    }
    if (field.isRagged()) {
      RaggedRow ragged = new RaggedRow(field, part);
      return new VaryingTensors.Tensor(ragged.values(), ragged.shape());
    }
    if (field.form() == Field.Form.TENSOR) {
      List<Integer> shape = field.shape();
      return new VaryingTensors.Tensor(part, shape.subList(views.isEmpty() ? 0 : 1, shape.size()));
    }
    int length = part.get(JAVA_INT, 0);
    return new VaryingTensors.Tensor(
        part.asSlice(Integer.BYTES, Math.max(0, length)), List.of(length));
  }

  void release(Function<String, MemorySegment> row, int view) {
    varying.ifPresent(each -> each.release(partOf(row, view)));
  }

  private MemorySegment partOf(Function<String, MemorySegment> row, int view) {
    long bytes = field.rowBytes() / views.orElse(1);
    return row.apply(field.name()).asSlice(view * bytes, bytes);
  }
}
