package io.batchbus.server.source;

import io.batchbus.source.Field;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.stream.Stream;

/** Lends the memory of the fields that no consumer sees, until a block is finished. */
final class HiddenFieldBuffers {
  private final List<Field> fields;
  private final Queue<List<MemorySegment>> spare = new ConcurrentLinkedQueue<>();

  HiddenFieldBuffers(List<Field> fields) {
    this.fields = fields;
  }

  /** Returns a row's shared fields, and then its hidden ones. */
  List<MemorySegment> addTo(List<MemorySegment> shared) {
    List<MemorySegment> own = spare.poll();
    if (own == null) {
      own =
          fields.stream()
              .map(field -> Arena.ofAuto().allocate(field.rowBytes(), Long.BYTES))
              .toList();
    }
    return Stream.concat(shared.stream(), own.stream()).toList();
  }

  void takeBack(List<MemorySegment> row) {
    spare.add(row.subList(row.size() - fields.size(), row.size()));
  }
}
