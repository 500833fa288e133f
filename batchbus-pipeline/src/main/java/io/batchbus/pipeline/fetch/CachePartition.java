package io.batchbus.pipeline.fetch;

import io.batchbus.pipeline.cache.CacheEntry;
import io.batchbus.pipeline.cache.Peers;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.source.StoredSample;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.IntFunction;
import java.util.stream.Stream;

/** This node's part of a raw cache that is partitioned over several nodes, as in CoorDL. */
final class CachePartition {
  private static final String VERSION = "\0version";
  private static final int LOCKS = 8192;

  final Peers peers;
  private final Catalog catalog;
  private final String dataset;
  private final List<ReentrantLock> locks =
      Stream.generate(ReentrantLock::new).limit(LOCKS).toList();

  CachePartition(Peers peers, Catalog catalog) {
    this.peers = peers;
    this.catalog = catalog;
    dataset = catalog.identity();
  }

  int holder(int sample) {
    return peers.holderOf(catalog.partitionKey(sample));
  }

  boolean isOwn(int sample) {
    return holder(sample) == peers.self();
  }

  /** Serves this node's samples, as far as the reader gives them. */
  void offer(IntFunction<Optional<StoredSample>> reader) {
    peers.offer(
        Peers.Topic.SAMPLE,
        dataset,
        sample ->
            sample >= 0 && sample < catalog.size() && isOwn(sample)
                ? reader.apply(sample).map(CachePartition::pack).orElse(List.of())
                : List.of());
  }

  Optional<StoredSample> ask(int sample) {
    return peers
        .ask(holder(sample), Peers.Topic.SAMPLE, dataset, sample)
        .map(CachePartition::unpack);
  }

  /** Returns the lock to hold while reading the sample, so that it comes from storage once. */
  ReentrantLock lockOf(int sample) {
    return locks.get(sample % LOCKS);
  }

  private static List<MemorySegment> pack(StoredSample sample) {
    Map<String, MemorySegment> parts = new HashMap<>(sample.parts());
    parts.put(VERSION, MemorySegment.ofArray(sample.version().getBytes(StandardCharsets.UTF_8)));
    return CacheEntry.pack(parts);
  }

  private static StoredSample unpack(MemorySegment entry) {
    Map<String, MemorySegment> parts = CacheEntry.unpack(entry);
    byte[] version = Objects.requireNonNull(parts.remove(VERSION)).toArray(ValueLayout.JAVA_BYTE);
    return new StoredSample(parts, new String(version, StandardCharsets.UTF_8));
  }
}
