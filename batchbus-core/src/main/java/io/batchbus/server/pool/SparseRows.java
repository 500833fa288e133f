package io.batchbus.server.pool;

import io.batchbus.os.linux.Mapping;
import io.batchbus.os.linux.MemoryFile;
import io.batchbus.os.linux.ProcessLimits;
import io.batchbus.protocol.PoolLayout;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Field;
import io.batchbus.source.IndexedSource;
import io.batchbus.source.RaggedRow;
import io.batchbus.source.SampleRandom;
import io.batchbus.source.StoredSample;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.LongSummaryStatistics;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.LongAdder;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * The rows of large ragged fields. Each has room for the longest sample that is allowed, and takes
 * memory only where it is written. A block has one such row.
 */
public final class SparseRows {
  private static final long MAX_DENSE_BYTES = 4 << 20;

  /** This many samples tell how much a row usually takes. */
  private static final int TRIALS = 8;

  /** The server and each job map all of the room. */
  private static final long MAX_FILE_BYTES =
      Math.min(256L << 30, ProcessLimits.of("address space") / 16);

  private final PoolLayout layout;
  private final MemoryFile file;
  private final MemorySegment memory;
  private final long slackBytes;

  /** How far each row has been written, by its offset. */
  private final Map<Long, Long> writtenBytes = new ConcurrentHashMap<>();

  private final LongAdder total = new LongAdder();

  SparseRows(PoolLayout layout, MemoryFile file, MemorySegment memory, long usualBytes) {
    slackBytes = Math.max(MAX_DENSE_BYTES / 2, usualBytes);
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

  /** Returns the memory that a row is expected to take. If it is sparse, a few samples tell. */
  static long usualBytes(IndexedSource source) {
    List<Field> fields = source.fields();
    if (!areAmong(fields)) {
      return fields.stream().mapToLong(Field::rowBytes).sum();
    }
    List<Mapping> row =
        Stream.concat(fields.stream(), source.hiddenFields().stream())
            .map(field -> Mapping.anonymous(Math.max(1, field.rowBytes())))
            .toList();
    List<MemorySegment> memory = row.stream().map(Mapping::memory).toList();
    long step = source.pieces().isPresent() ? 1 : Math.max(1, source.size() / TRIALS);
    LongSummaryStatistics sizes = new LongSummaryStatistics();
    try (IndexedSource.RowWriter writer = source.newWriter()) {
      for (long sample = 0; sample < Math.min(source.size(), TRIALS * step); sample += step) {
        try {
          writer.write(sample, StoredSample.NOTHING, new SampleRandom(sample), memory);
          sizes.accept(
              IntStream.range(0, fields.size())
                  .mapToLong(n -> usedBytes(fields.get(n), memory.get(n)))
                  .sum());
        } catch (BadSampleException _) {
          // It is reported when it is served.
        }
      }
    } finally {
      row.forEach(Mapping::close);
    }
    // A row keeps some of what earlier, longer samples have written.
    return sizes.getCount() == 0 ? MAX_DENSE_BYTES : (long) (1.5 * sizes.getAverage());
  }

  private static long usedBytes(Field field, MemorySegment row) {
    return isSparse(field)
        ? RaggedRow.HEADER_BYTES + new RaggedRow(field, row).values().byteSize()
        : field.rowBytes();
  }

  /** Returns the memory that the sparse rows take now. */
  long bytes() {
    return total.sum();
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
        long used = usedBytes(field, memory.asSlice(offset, field.rowBytes()));
        long before = writtenBytes.getOrDefault(offset, 0L);
        long kept = Math.clamp(before, used, 2 * used + slackBytes);
        if (kept < before) {
          file.release(offset + kept, before - kept);
        }
        writtenBytes.put(offset, kept);
        total.add(kept - before);
      }
    }
  }
}
