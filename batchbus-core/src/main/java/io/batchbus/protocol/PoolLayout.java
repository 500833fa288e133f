package io.batchbus.protocol;

import io.batchbus.source.Field;
import java.util.List;

/**
 * Where rows lie in a stream's shared file.
 *
 * <pre>
 * | field 0: block 0 | block 1 | ... | padding | field 1: block 0 | block 1 | ... | padding |
 * </pre>
 *
 * <p>Each field has a region of its own, and in it blocks follow each other without a gap. So the
 * rows of neighbouring blocks are one tensor as they lie.
 *
 * @param blocks how many blocks the file has room for; only those in use take memory
 */
public record PoolLayout(List<Field> fields, int rowsPerBlock, int blocks) {
  /** Regions start at multiples of this, which every page size divides. */
  private static final long ALIGNMENT = 1 << 16;

  /** That of a producer's stream, whose blocks describe themselves. */
  public static final PoolLayout ENCODED = new PoolLayout(List.of(), 0, 0);

  public PoolLayout {
    fields = List.copyOf(fields);
  }

  public long regionOffset(int field) {
    long offset = 0;
    for (int i = 0; i < field; i++) {
      offset += Math.ceilDiv(blockBytes(i) * blocks, ALIGNMENT) * ALIGNMENT;
    }
    return offset;
  }

  public long fileBytes() {
    return regionOffset(fields.size());
  }

  public long blockBytes(int field) {
    return fields.get(field).rowBytes() * rowsPerBlock;
  }

  /** Returns the bytes of one block in all fields. */
  public long blockBytes() {
    return fields.stream().mapToLong(Field::rowBytes).sum() * rowsPerBlock;
  }

  public long offset(int field, int block, int row) {
    return regionOffset(field) + ((long) block * rowsPerBlock + row) * fields.get(field).rowBytes();
  }
}
