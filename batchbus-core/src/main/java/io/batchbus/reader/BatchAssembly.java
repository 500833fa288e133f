package io.batchbus.reader;

import io.batchbus.source.Field;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** Collects the pieces of one batch, and makes each field a view or a copy of them. */
final class BatchAssembly implements AutoCloseable {
  private static final int ALIGNMENT = 64;

  private final MappedPool pool;
  private final Leases leases;
  private final List<Integer> fields;
  private final int maxRows;
  private final Arena arena = Arena.ofShared();
  private final List<Piece> pieces = new ArrayList<>();
  private final Map<Integer, MemorySegment> copies = new HashMap<>();
  private int rows;
  private int copiedRows;
  private boolean handedOver;

  BatchAssembly(MappedPool pool, Leases leases, List<Integer> fields, int maxRows) {
    this.pool = pool;
    this.leases = leases;
    this.fields = fields;
    this.maxRows = maxRows;
  }

  int rows() {
    return rows;
  }

  void add(Piece piece) {
    pieces.add(piece);
    rows += piece.rows();
    if (!piece.viewable() || copiedRows > 0) {
      // Memory is short, and the next piece may need this very block.
      fields.forEach(this::copyPieces);
      copiedRows = rows;
      releasePieces();
    }
  }

  SharedBatch finish() {
    Map<String, SharedTensor> tensors = new LinkedHashMap<>();
    for (int number : fields) {
      Field field = pool.layout().fields().get(number);
      long[] shape = new long[1 + field.shape().size()];
      for (int axis = 0; axis < shape.length; axis++) {
        shape[axis] = axis == 0 ? rows : field.shape().get(axis - 1);
      }
      MemorySegment data =
          view(number).orElseGet(() -> copyPieces(number).asSlice(0, rows * field.rowBytes()));
      tensors.put(field.name(), new SharedTensor(field.type(), shape, data));
    }
    handedOver = true;
    return new SharedBatch(rows, tensors, arena);
  }

  private Optional<MemorySegment> view(int field) {
    List<Piece> viewed = List.copyOf(pieces);
    return pool.views(field)
        .view(viewed)
        .map(
            view -> {
              viewed.forEach(piece -> leases.retain(piece.block()));
              return view.memory()
                  .reinterpret(
                      arena,
                      _ -> {
                        view.end().run();
                        viewed.forEach(piece -> leases.release(piece.block()));
                      });
            });
  }

  private MemorySegment copyPieces(int field) {
    long rowBytes = pool.layout().fields().get(field).rowBytes();
    MemorySegment copy =
        copies.computeIfAbsent(field, _ -> arena.allocate(maxRows * rowBytes, ALIGNMENT));
    long row = copiedRows;
    for (Piece piece : pieces) {
      copy.asSlice(row * rowBytes).copyFrom(pool.rows(field, piece));
      row += piece.rows();
    }
    return copy;
  }

  private void releasePieces() {
    pieces.forEach(piece -> leases.release(piece.block()));
    pieces.clear();
  }

  @Override
  public void close() {
    if (!handedOver) {
      arena.close();
    }
    releasePieces();
  }
}
