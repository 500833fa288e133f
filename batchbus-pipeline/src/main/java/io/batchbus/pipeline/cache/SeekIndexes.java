package io.batchbus.pipeline.cache;

import static java.lang.foreign.ValueLayout.JAVA_INT;

import io.batchbus.os.linux.FreeMemory;
import io.batchbus.os.linux.Mapping;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.IntSupplier;

/**
 * Keeps the seek index of each sample's file, outside the heap, for as long as the server runs. An
 * index counts only for the bytes that it was made from. Like a {@link Cache}, it evicts nothing.
 *
 * <pre>
 * An entry: | i32 bytes of the file | i32 its CRC-32C | i32 bytes of the index | 4 unused | index |
 * </pre>
 */
public final class SeekIndexes {
  private static final double MAX_SHARE_OF_FILE = 0.03;
  private static final int MAX_SHARE_OF_MEMORY = 4;
  private static final int HEADER_BYTES = 16;
  private static final int CHUNK_BYTES = 4 << 20;
  private static final int SAMPLES_IN_A_PAGE = 256;

  public static final int MAX_INDEX_BYTES = 256 << 10;

  /** What tells one version of a file from another. */
  public record Fingerprint(int bytes, int checksum) {}

  private final IntSupplier samples;
  private final List<MemorySegment> chunks = new CopyOnWriteArrayList<>();

  /** For each sample, 0 or where its index starts, counted through all chunks. */
  private final Map<Integer, AtomicLongArray> places = new ConcurrentHashMap<>();

  private final LongAdder hits = new LongAdder();
  private final LongAdder bytes = new LongAdder();
  private final long limit;
  private long used;
  private volatile boolean isFull;

  public SeekIndexes(IntSupplier samples) {
    this(samples, FreeMemory.bytes() / MAX_SHARE_OF_MEMORY);
  }

  SeekIndexes(IntSupplier samples, long limit) {
    this.samples = samples;
    this.limit = limit;
  }

  /**
   * Returns the most bytes that a new index may have. With many samples, each gets a coarser one.
   */
  public int roomFor(long fileBytes) {
    long share =
        Math.min((long) (MAX_SHARE_OF_FILE * (double) fileBytes), limit / samples.getAsInt());
    long room = isFull ? 0 : Math.clamp(share - HEADER_BYTES - Long.BYTES, 0, MAX_INDEX_BYTES);
    return (int) room / Long.BYTES * Long.BYTES;
  }

  public Optional<MemorySegment> find(int sample, Fingerprint file) {
    AtomicLongArray page = places.get(sample / SAMPLES_IN_A_PAGE);
    long place = page == null ? 0 : page.get(sample % SAMPLES_IN_A_PAGE);
    if (place == 0) {
      return Optional.empty();
    }
    MemorySegment entry = entryAt(place - HEADER_BYTES);
    if (entry.getAtIndex(JAVA_INT, 0) != file.bytes
        || entry.getAtIndex(JAVA_INT, 1) != file.checksum) {
      return Optional.empty();
    }
    hits.increment();
    return Optional.of(entry.asSlice(HEADER_BYTES, entry.getAtIndex(JAVA_INT, 2)));
  }

  /** Stores it if there is space, in place of that of any other version. */
  public void put(int sample, Fingerprint file, MemorySegment index) {
    long start = reserve(HEADER_BYTES + index.byteSize());
    if (start < 0) {
      return;
    }
    MemorySegment entry = entryAt(start);
    entry.setAtIndex(JAVA_INT, 0, file.bytes);
    entry.setAtIndex(JAVA_INT, 1, file.checksum);
    entry.setAtIndex(JAVA_INT, 2, (int) index.byteSize());
    entry.asSlice(HEADER_BYTES).copyFrom(index);
    places
        .computeIfAbsent(sample / SAMPLES_IN_A_PAGE, _ -> new AtomicLongArray(SAMPLES_IN_A_PAGE))
        .set(sample % SAMPLES_IN_A_PAGE, start + HEADER_BYTES);
    bytes.add(HEADER_BYTES + index.byteSize() + Long.BYTES);
  }

  private MemorySegment entryAt(long start) {
    return chunks.get((int) (start / CHUNK_BYTES)).asSlice(start % CHUNK_BYTES);
  }

  /** Returns -1 if there is no space. */
  private synchronized long reserve(long count) {
    long end = (long) chunks.size() * CHUNK_BYTES;
    if (used + count > end) {
      if (end >= limit || FreeMemory.bytes() < Math.min(limit, MemoryCache.HEADROOM_BYTES)) {
        isFull = true;
        return -1;
      }
      Mapping mapping = Mapping.anonymous(CHUNK_BYTES);
      chunks.add(mapping.memory().reinterpret(Arena.ofAuto(), _ -> mapping.close()));
      used = end;
    }
    used += count;
    return used - count;
  }

  public Map<String, Long> counters() {
    return bytes.sum() == 0
        ? Map.of()
        : Map.of("seek_index_hits", hits.sum(), "seek_index_bytes", bytes.sum());
  }
}
