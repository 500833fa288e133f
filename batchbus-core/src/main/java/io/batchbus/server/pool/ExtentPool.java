package io.batchbus.server.pool;

import io.batchbus.BatchbusException;
import io.batchbus.os.linux.Descriptor;
import io.batchbus.os.linux.MemoryFile;
import io.batchbus.planner.plan.Plan;
import io.batchbus.protocol.PoolLayout;
import io.batchbus.text.Units;
import java.util.Comparator;
import java.util.HashMap;
import java.util.Map;
import java.util.OptionalLong;
import java.util.function.LongSupplier;

/**
 * A pool whose blocks differ in size. Each block has an extent of one sparse file, and moves to a
 * larger one when a batch does not fit.
 */
public final class ExtentPool implements Pool {
  public static final int MAX_BLOCKS = 4096;

  /** Every page size divides this. */
  private static final long ALIGNMENT = 1 << 16;

  /** The file is larger than the budget, so that the gaps between extents do not matter. */
  private static final int ADDRESSES_PER_BYTE = 3;

  /** The part of the file that one block lies in. */
  public record Extent(long offset, long bytes) {}

  private final LongSupplier freeBytes;
  private final long budget;
  private final MemoryFile file;
  private final Descriptor readOnly;
  private final Map<Integer, Extent> extents = new HashMap<>();
  private final long fileBytes;
  private long largest;
  private long reserved;

  public ExtentPool(String name, OptionalLong limitBytes, LongSupplier freeBytes) {
    this.freeBytes = freeBytes;
    long free = spareBytes();
    budget = Math.min(free, limitBytes.orElse(Math.min(free / 2, MAX_DEFAULT_BYTES)));
    fileBytes = aligned(ADDRESSES_PER_BYTE * budget + 1);
    file = new MemoryFile("batchbus:" + name, fileBytes());
    readOnly = file.openReadOnly();
  }

  @Override
  public PoolLayout layout() {
    return PoolLayout.ENCODED;
  }

  @Override
  public long fileBytes() {
    return fileBytes;
  }

  @Override
  public Descriptor readOnly() {
    return readOnly;
  }

  @Override
  public Descriptor writable() {
    return file.descriptor();
  }

  @Override
  public long reservedBytes() {
    return reserved;
  }

  /** Counts every block as large as the largest so far. */
  @Override
  public boolean reserve(int block) {
    if (block < Plan.MIN_BLOCKS) {
      return true;
    }
    return largest > 0
        && (block + 1) * largest <= budget
        && (extents.containsKey(block) || largest <= spareBytes());
  }

  @Override
  public int replayBlocks() {
    long bytes = Math.min(MAX_REPLAY_BYTES, budget / 4);
    return (int) Math.min(MAX_BLOCKS / 4, bytes / Math.max(1, largest));
  }

  public Extent extent(int block) {
    return extents.getOrDefault(block, new Extent(0, 0));
  }

  /** Gives a block that nobody reads an extent of at least that size, backed with memory. */
  public Extent grow(int block, long bytes) {
    long most = budget / Plan.MIN_BLOCKS / ALIGNMENT * ALIGNMENT;
    if (bytes > most) {
      throw new BatchbusException(
          ("a batch takes %s, and the pool of %s must have room for %d. Make the producer's"
                  + " batches smaller, or raise its memory")
              .formatted(Units.bytes(bytes), Units.bytes(budget), Plan.MIN_BLOCKS));
    }
    Extent old = extent(block);
    if (old.bytes() > 0) {
      file.release(old.offset(), old.bytes());
      reserved -= old.bytes();
      extents.remove(block);
    }
    // Batches that have grown once will grow again.
    long size = Math.min(most, aligned(old.bytes() > 0 ? bytes + bytes / 4 : bytes));
    Extent extent = new Extent(firstGap(size), size);
    if (extent.offset() + size > fileBytes()
        || size > spareBytes()
        || !file.reserve(extent.offset(), size)) {
      throw new BatchbusException(
          "a batch needs %s of memory, and %s are free. Free some, or make the batches smaller"
              .formatted(Units.bytes(size), Units.bytes(spareBytes())));
    }
    extents.put(block, extent);
    reserved += size;
    largest = Math.max(largest, size);
    return extent;
  }

  private long firstGap(long bytes) {
    long offset = 0;
    for (Extent used :
        extents.values().stream().sorted(Comparator.comparingLong(Extent::offset)).toList()) {
      if (used.offset() - offset >= bytes) {
        break;
      }
      offset = used.offset() + used.bytes();
    }
    return offset;
  }

  private long spareBytes() {
    return Math.max(0, freeBytes.getAsLong() - HEADROOM_BYTES);
  }

  private static long aligned(long bytes) {
    return Math.ceilDiv(bytes, ALIGNMENT) * ALIGNMENT;
  }

  @Override
  public void close() {
    readOnly.close();
    file.close();
  }
}
