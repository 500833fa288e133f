package io.batchbus.pipeline.cache;

import io.batchbus.os.linux.FreeMemory;
import io.batchbus.os.linux.Mapping;
import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.source.StoredSample;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;

/** A cache outside the heap, which takes memory as it fills. A hit is not copied. */
public final class MemoryCache implements Cache {
  /** It stops short of the last free memory, where the kernel starts to kill. */
  static final long HEADROOM_BYTES = 512 << 20;

  private static final long BYTES_BETWEEN_CHECKS = 32 << 20;

  private record VersionedEntry(String version, MemorySegment entry) {}

  private final Map<String, VersionedEntry> entries = new ConcurrentHashMap<>();
  private final MemorySegment memory;
  private volatile long limit;
  private volatile long used;

  public MemoryCache(long bytes) {
    limit = Math.clamp(FreeMemory.bytes(), 1, bytes);
    Mapping mapping = Mapping.anonymous(limit);
    mapping.preferLargePages();
    memory = mapping.memory().reinterpret(Arena.ofAuto(), _ -> mapping.close());
  }

  @Override
  public boolean mayHave(String key) {
    return entries.containsKey(key);
  }

  @Override
  public boolean has(String key, String version) {
    VersionedEntry found = entries.get(key);
    return found != null && found.version().equals(version);
  }

  @Override
  public Optional<StoredSample> get(String key, String version, ReadBuffer buffer) {
    return Optional.ofNullable(entries.get(key))
        .filter(found -> found.version().equals(version))
        .map(found -> new StoredSample(CacheEntry.unpack(found.entry()), version));
  }

  @Override
  public void put(String key, StoredSample sample) {
    if (has(key, sample.version())) {
      return;
    }
    entries.remove(key);
    List<MemorySegment> pieces = CacheEntry.pack(sample.parts());
    MemorySegment entry = reserve(CacheEntry.sizeOf(pieces)).orElse(null);
    if (entry != null) {
      long at = 0;
      for (MemorySegment piece : pieces) {
        entry.asSlice(at).copyFrom(piece);
        at += piece.byteSize();
      }
      entries.put(key, new VersionedEntry(sample.version(), entry));
    }
  }

  private synchronized Optional<MemorySegment> reserve(long bytes) {
    long start = used;
    if (hasSpaceFor(bytes)
        && (start + bytes) / BYTES_BETWEEN_CHECKS > start / BYTES_BETWEEN_CHECKS
        && FreeMemory.bytes() < bytes + HEADROOM_BYTES) {
      limit = start;
    }
    if (!hasSpaceFor(bytes)) {
      return Optional.empty();
    }
    used = start + bytes;
    return Optional.of(memory.asSlice(start, bytes));
  }

  @Override
  public boolean hasSpaceFor(long bytes) {
    return used + bytes <= limit;
  }

  @Override
  public long bytes() {
    return used;
  }

  @Override
  public long capacity() {
    return limit;
  }
}
