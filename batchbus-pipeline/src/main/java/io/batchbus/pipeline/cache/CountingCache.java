package io.batchbus.pipeline.cache;

import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.source.StoredSample;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.atomic.LongAdder;

/** A cache with counters of its hits and misses. */
public final class CountingCache {
  public final Cache cache;

  private final String name;
  private final LongAdder hits = new LongAdder();
  private final LongAdder misses = new LongAdder();

  public CountingCache(String name, Cache cache) {
    this.name = name;
    this.cache = cache;
  }

  public Optional<StoredSample> get(String key, Optional<String> version, ReadBuffer buffer) {
    Optional<StoredSample> found = version.flatMap(known -> cache.get(key, known, buffer));
    (found.isPresent() ? hits : misses).increment();
    return found;
  }

  public double hitShare() {
    return hits.doubleValue() / (hits.doubleValue() + misses.doubleValue());
  }

  public Map<String, Long> counters() {
    return Map.of(
        name + "_hits", hits.sum(), name + "_misses", misses.sum(), name + "_bytes", cache.bytes());
  }
}
