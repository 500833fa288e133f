package io.batchbus.reader;

import io.batchbus.batch.EncodedBatch;
import io.batchbus.batch.Node;
import io.batchbus.os.linux.Descriptor;
import io.batchbus.os.linux.Mapping;
import io.batchbus.os.linux.PageMap;
import io.batchbus.os.linux.Platform;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.PoolLayout;
import io.batchbus.source.Field;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.NavigableMap;
import java.util.Objects;
import java.util.Optional;
import java.util.TreeMap;
import java.util.stream.Stream;

/** A stream's shared memory, as one reader has it mapped. */
final class MappedPool implements AutoCloseable {
  private final Descriptor file;
  private final PoolLayout layout;
  private final Mapping readOnly;
  private final PageMap pageMap;
  private final NavigableMap<Long, RegionViews> regions = new TreeMap<>();

  /** Takes over the descriptor. */
  MappedPool(Descriptor file, Frame.Welcome welcome) {
    this.file = file;
    layout = welcome.layout();
    readOnly = Mapping.readOnly(file, welcome.fileBytes());
    pageMap = new PageMap();
    int fields = layout.fields().size();
    for (int field = 0; field < Math.max(1, fields); field++) {
      long start = layout.regionOffset(field);
      long end = fields == 0 ? welcome.fileBytes() : layout.regionOffset(field + 1);
      regions.put(
          start,
          new RegionViews(file, pageMap, new RegionViews.Span(start, end), Platform.pageBytes()));
    }
  }

  /** Returns the rows of all blocks, unless those hold encoded batches. */
  Optional<Node.Branch> table() {
    long rows = (long) layout.blocks() * layout.rowsPerBlock();
    List<Node> columns = new ArrayList<>();
    for (Field field : layout.fields()) {
      long start = layout.regionOffset(columns.size());
      List<Long> shape =
          Stream.concat(Stream.of(rows), field.shape().stream().map(Integer::longValue)).toList();
      MemorySegment data = readOnly.memory().asSlice(start, rows * field.rowBytes());
      columns.add(
          field.form() == Field.Form.TENSOR
              ? new Node.Tensor(field.type(), shape, data, start)
              : new Node.Branch(
                  Node.Kind.LIST,
                  field.isRagged() ? field.name() : "",
                  List.of(),
                  new ValueColumn(field, data, start),
                  true));
    }
    List<String> names = layout.fields().stream().map(Field::name).toList();
    return columns.isEmpty() ? Optional.empty() : Optional.of(Node.Branch.dict(names, columns));
  }

  EncodedBatch encodedAt(long offset) {
    return EncodedBatch.at(readOnly.memory(), offset);
  }

  /** Returns a maker of views that hold those leases. */
  BatchAssembly.Views views(Leases leases) {
    return (spans, slices, batch) ->
        Objects.requireNonNull(regions.floorEntry(spans.getFirst().start()))
            .getValue()
            .view(spans, batch)
            .map(
                view -> {
                  List<RowSlice> viewed = List.copyOf(slices);
                  viewed.forEach(leases::share);
                  return view.memory()
                      .reinterpret(
                          batch,
                          _ -> {
                            view.end().run();
                            leases.release(viewed);
                          });
                });
  }

  @Override
  public void close() {
    regions.values().forEach(RegionViews::close);
    pageMap.close();
    readOnly.close();
    file.close();
  }
}
