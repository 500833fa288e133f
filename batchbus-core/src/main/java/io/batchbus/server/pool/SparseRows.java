package io.batchbus.server.pool;

import io.batchbus.os.linux.MemoryFile;
import io.batchbus.os.linux.ProcessLimits;
import io.batchbus.protocol.PoolLayout;
import io.batchbus.source.Field;
import io.batchbus.source.RaggedRow;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/**
 * The rows of large ragged fields. Each has room for the longest sample that is allowed, and takes
 * memory only where it is written. A block has one such row.
 */
public final class SparseRows {
  private static final long MAX_DENSE_BYTES = 4 << 20;

  /** The pool's budget counts this share of a row's room, up to {@link #MAX_USUAL_BYTES}. */
  private static final int USUAL_SHARE = 8;

  private static final long MAX_USUAL_BYTES = 8 << 20;

  /** The server and each job map all of the room. */
  private static final long MAX_FILE_BYTES =
      Math.min(256L << 30, ProcessLimits.of("address space") / 16);

  private final PoolLayout layout;
  private final MemoryFile file;
  private final MemorySegment memory;

  /** How far each row has been written, by its offset. */
  private final Map<Long, Long> writtenBytes = new ConcurrentHashMap<>();

  SparseRows(PoolLayout layout, MemoryFile file, MemorySegment memory) {
    this.layout = layout;
    this.file = file;
    this.memory = memory;
  }

  static boolean isSparse(Field field) {
    return field.isRagged() && field.rowBytes() > MAX_DENSE_BYTES;
  }

  public static boolean areAmong(List<Field> fields) {
    return fields.stream().anyMatch(SparseRows::isSparse);
  }

  /** Returns the memory that a row of those fields is expected to take. */
  static long usualBytes(List<Field> fields) {
    return fields.stream()
        .mapToLong(
            each ->
                isSparse(each)
                    ? Math.min(each.rowBytes() / USUAL_SHARE, MAX_USUAL_BYTES)
                    : each.rowBytes())
        .sum();
  }

  static long maxRows(List<Field> fields) {
    return MAX_FILE_BYTES / fields.stream().mapToLong(Field::rowBytes).sum();
  }

  /**
   * Frees what a far longer sample has left in a block. Otherwise every block would in time take as
   * much as the longest. Smaller rests stay, since a new page costs more than writing it.
   */
  void trim(int block) {
    for (int number = 0; number < layout.fields().size(); number++) {
      Field field = layout.fields().get(number);
      if (isSparse(field)) {
        long offset = layout.offset(number, block, 0);
        RaggedRow row = new RaggedRow(field, memory.asSlice(offset, field.rowBytes()));
        long used = RaggedRow.HEADER_BYTES + row.values().byteSize();
        long written = writtenBytes.merge(offset, used, Math::max);
        long kept = 2 * used + MAX_DENSE_BYTES / 2;
        if (written > kept) {
          file.release(offset + kept, written - kept);
          writtenBytes.put(offset, kept);
        }
      }
    }
  }
}
