package io.batchbus.reader;

import io.batchbus.linux.Descriptor;
import io.batchbus.linux.Mapping;
import io.batchbus.linux.PageMap;
import io.batchbus.protocol.PoolLayout;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.stream.IntStream;

/** A stream's shared memory, as one reader has it mapped. */
final class MappedPool implements AutoCloseable {
  private final Descriptor file;
  private final PoolLayout layout;
  private final Mapping readOnly;
  private final PageMap pageMap;
  private final List<FieldViews> views;

  /** Takes over the descriptor. */
  MappedPool(Descriptor file, PoolLayout layout) {
    this.file = file;
    this.layout = layout;
    readOnly = Mapping.readOnly(file, layout.fileBytes());
    pageMap = new PageMap();
    views =
        IntStream.range(0, layout.fields().size())
            .mapToObj(field -> new FieldViews(file, pageMap, layout, field))
            .toList();
  }

  PoolLayout layout() {
    return layout;
  }

  /** Returns rows to copy from. */
  MemorySegment rows(int field, Piece piece) {
    long bytes = piece.rows() * layout.fields().get(field).rowBytes();
    return readOnly.memory().asSlice(layout.offset(field, piece.block(), piece.firstRow()), bytes);
  }

  FieldViews views(int field) {
    return views.get(field);
  }

  @Override
  public void close() {
    views.forEach(FieldViews::close);
    pageMap.close();
    readOnly.close();
    file.close();
  }
}
