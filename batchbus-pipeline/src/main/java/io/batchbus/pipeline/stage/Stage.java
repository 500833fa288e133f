package io.batchbus.pipeline.stage;

import io.batchbus.source.Field;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Map;
import java.util.function.Function;

/** Makes fields of other fields, for a whole block at once. Any number of threads may run it. */
public interface Stage extends AutoCloseable {
  List<Field> fields();

  /** Fills its fields in the rows of a block, which are found by a field's name. */
  void fill(List<Function<String, MemorySegment>> rows, StageContext context);

  Map<String, Long> counters();

  @Override
  default void close() {}
}
