package io.batchbus.server.pool;

import io.batchbus.BatchbusException;
import io.batchbus.os.linux.Descriptor;
import io.batchbus.os.linux.Mapping;
import io.batchbus.os.linux.MemoryFile;
import io.batchbus.planner.plan.Plan;
import io.batchbus.protocol.PoolLayout;
import io.batchbus.source.Field;
import io.batchbus.source.IndexedSource;
import io.batchbus.text.Units;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalLong;
import java.util.function.LongSupplier;

/**
 * A pool of equal rows. A block is backed by memory before it is first written, apart from its
 * {@link SparseRows}.
 */
public final class RowPool implements Pool {
  /** Small enough to keep the buffer near what was asked for, large enough for few messages. */
  public static final int USUAL_ROWS = 16;

  /** Small rows come in larger blocks, since the server's thread pays for each block. */
  private static final long USUAL_BLOCK_BYTES = 4 << 20;

  /** Rows of up to this size, such as CIFAR's, would even then cost it more than their decoding. */
  private static final long TINY_ROW_BYTES = 16 << 10;

  private static final int MAX_ROWS = 1024;

  /** A pass keeps at least that many blocks, so that jobs can join it nearly anywhere. */
  private static final int MIN_BLOCKS_IN_A_PASS = 32;

  private static final long MAX_BLOCK_BYTES = 32 << 20;
  private static final int MAX_BLOCKS = 1 << 16;
  private static final int COMFORTABLE_BLOCKS = 16;

  /** How much larger its blocks, and its whole memory, may be for fitting another pool. */
  private static final int MAX_STRETCH = 8;

  private static final long MAX_EXTRA_BYTES = 1 << 30;

  /** A layout, the memory that a row usually takes, and the most that all may take. */
  private record Size(PoolLayout layout, long rowBytes, long budgetBytes) {}

  private final PoolLayout layout;
  private final LongSupplier freeBytes;
  private final MemoryFile file;
  private final Descriptor readOnly;
  private final Mapping mapping;
  private final Size size;
  private final SparseRows sparse;
  private int reserved;

  /** Takes fields that are not sparse. */
  public RowPool(
      String name,
      List<Field> fields,
      int maxRows,
      OptionalLong limitBytes,
      LongSupplier freeBytes) {
    this(
        name,
        size(fields, new PoolLayout(fields, 1, 1).blockBytes(), maxRows, limitBytes, freeBytes),
        Plan.MIN_BLOCKS,
        freeBytes);
  }

  public RowPool(
      String name, IndexedSource source, OptionalLong limitBytes, LongSupplier freeBytes) {
    this(name, size(source, limitBytes, freeBytes), Plan.MIN_BLOCKS, freeBytes);
  }

  private RowPool(String name, Size size, int blocks, LongSupplier freeBytes) {
    this.freeBytes = freeBytes;
    this.size = size;
    layout = size.layout();
    file = new MemoryFile("batchbus:" + name, layout.fileBytes());
    readOnly = file.openReadOnly();
    mapping = Mapping.writable(file.descriptor(), layout.fileBytes());
    sparse = new SparseRows(layout, file, mapping.memory(), size.rowBytes());
    if (!reserve(blocks - 1)) {
      close();
      throw tooLittle(blocks * blockBytes(), freeBytes.getAsLong());
    }
  }

  /**
   * Returns a pool for other fields whose blocks have as many rows as these, and memory for that
   * many blocks. Throws if those would be too large for it.
   */
  public RowPool beside(String name, IndexedSource source, OptionalLong limitBytes, int blocks) {
    List<Field> fields = source.fields();
    Size own = size(source, limitBytes, freeBytes);
    PoolLayout alone = own.layout();
    long rows = (long) alone.blocks() * alone.rowsPerBlock();
    PoolLayout fitted =
        new PoolLayout(fields, layout.rowsPerBlock(), (int) (rows / layout.rowsPerBlock()));
    if (fitted.blocks() < Math.max(blocks, COMFORTABLE_BLOCKS)
        || fitted.rowsPerBlock() > MAX_STRETCH * alone.rowsPerBlock()
        || (SparseRows.areAmong(fields) && fitted.rowsPerBlock() > 1)
        || blocks * own.rowBytes() * fitted.rowsPerBlock() > reservedBytes() + MAX_EXTRA_BYTES) {
      throw new BatchbusException("its rows are too large for the blocks of the running stream");
    }
    return new RowPool(
        name,
        new Size(fitted, own.rowBytes(), own.budgetBytes()),
        Math.max(blocks, Plan.MIN_BLOCKS),
        freeBytes);
  }

  /** Returns the most rows that a block of that source should have. */
  private static int maxRowsFor(IndexedSource source) {
    if (source.bucketing().isPresent()) {
      return 1; // The planner sorts blocks, and not their rows.
    }
    return source.finishesBlocks()
        ? USUAL_ROWS
        : Integer.highestOneBit(
            Math.clamp(source.size() / MIN_BLOCKS_IN_A_PASS, USUAL_ROWS, MAX_ROWS));
  }

  private static Size size(IndexedSource source, OptionalLong limitBytes, LongSupplier freeBytes) {
    return size(
        source.fields(), SparseRows.usualBytes(source), maxRowsFor(source), limitBytes, freeBytes);
  }

  private static Size size(
      List<Field> fields,
      long rowBytes,
      int maxRows,
      OptionalLong limitBytes,
      LongSupplier freeBytes) {
    long free = Math.max(0, freeBytes.getAsLong() - HEADROOM_BYTES);

    long needed = Plan.MIN_BLOCKS * rowBytes;
    if (needed > free) {
      throw tooLittle(needed, free);
    }
    long budget = limitBytes.orElse(Math.max(needed, Math.min(free / 2, MAX_DEFAULT_BYTES)));
    if (needed > budget) {
      throw new BatchbusException(
          "the stream needs at least %s, and --memory allows %s. Raise it, or lower --size"
              .formatted(Units.bytes(needed), Units.bytes(budget)));
    }
    budget = Math.min(budget, free);
    if (SparseRows.areAmong(fields)) {
      long rows = Math.min(budget / rowBytes, SparseRows.maxRows(fields));
      return new Size(
          new PoolLayout(fields, 1, Math.clamp(rows, Plan.MIN_BLOCKS, MAX_BLOCKS)),
          rowBytes,
          budget);
    }
    int rows = maxRows;
    while (rows > USUAL_ROWS && rowBytes > TINY_ROW_BYTES && rows * rowBytes > USUAL_BLOCK_BYTES) {
      rows /= 2;
    }
    while (rows > 1 && rows * rowBytes > Math.min(MAX_BLOCK_BYTES, budget / COMFORTABLE_BLOCKS)) {
      rows /= 2;
    }
    return new Size(
        new PoolLayout(fields, rows, (int) Math.min(MAX_BLOCKS, budget / (rows * rowBytes))),
        rowBytes,
        budget);
  }

  private static BatchbusException tooLittle(long needed, long free) {
    return new BatchbusException(
        "the stream needs at least %s of memory, and %s are free. Free some, or lower --size"
            .formatted(Units.bytes(needed), Units.bytes(free)));
  }

  @Override
  public long fileBytes() {
    return layout.fileBytes();
  }

  @Override
  public int replayBlocks() {
    return (int) Math.min(layout.blocks() / 4, MAX_REPLAY_BYTES / blockBytes());
  }

  @Override
  public PoolLayout layout() {
    return layout;
  }

  @Override
  public Descriptor readOnly() {
    return readOnly;
  }

  public long rowBytes() {
    return layout.blockBytes() / layout.rowsPerBlock();
  }

  /** Returns the memory that a block usually takes. */
  private long blockBytes() {
    return size.rowBytes() * layout.rowsPerBlock();
  }

  @Override
  public long reservedBytes() {
    return Math.max(reserved * blockBytes(), sparse.bytes());
  }

  @Override
  public boolean reserve(int block) {
    for (; reserved <= block; reserved++) {
      if (reserved == layout.blocks()
          || sparse.bytes() + blockBytes() > size.budgetBytes()
          || freeBytes.getAsLong() < blockBytes() + HEADROOM_BYTES) {
        return false;
      }
      for (int field = 0; field < layout.fields().size(); field++) {
        if (!SparseRows.isSparse(layout.fields().get(field))
            && !file.reserve(layout.offset(field, reserved, 0), layout.blockBytes(field))) {
          return false;
        }
      }
    }
    return true;
  }

  @Override
  public Descriptor writable() {
    return file.descriptor();
  }

  /** Returns the memory of one row, field by field. */
  public List<MemorySegment> row(int block, int row) {
    List<MemorySegment> fields = new ArrayList<>(layout.fields().size());
    for (int field = 0; field < layout.fields().size(); field++) {
      long bytes = layout.fields().get(field).rowBytes();
      fields.add(mapping.memory().asSlice(layout.offset(field, block, row), bytes));
    }
    return fields;
  }

  /** Moves the good rows of a block to its start, in order, and frees what they leave unused. */
  public void compact(int block, boolean[] good) {
    sparse.trim(block);
    int rows = 0;
    for (int row = 0; row < good.length; row++) {
      if (good[row] && rows++ < row) {
        List<MemorySegment> from = row(block, row);
        List<MemorySegment> to = row(block, rows - 1);
        for (int field = 0; field < from.size(); field++) {
          to.get(field).copyFrom(from.get(field));
        }
      }
    }
  }

  /** Call this only when no thread can write a row any more. */
  @Override
  public void close() {
    mapping.close();
    readOnly.close();
    file.close();
  }
}
