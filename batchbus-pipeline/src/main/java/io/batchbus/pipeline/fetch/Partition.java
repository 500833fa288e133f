package io.batchbus.pipeline.fetch;

import io.batchbus.pipeline.cache.Entry;
import io.batchbus.pipeline.catalog.Catalog;
import io.batchbus.pipeline.peers.Peers;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Fetched;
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

/**
 * This node's part of a raw cache that is spread over several, and the way to the other parts
 * (CoorDL).
 */
final class Partition {
  private static final String VERSION = "\0version";
  private static final int LOCKS = 8192;

  final Peers peers;
  private final Catalog catalog;
  private final String dataset;
  private final List<ReentrantLock> locks =
      Stream.generate(ReentrantLock::new).limit(LOCKS).toList();

  Partition(Peers peers, Catalog catalog) {
    this.peers = peers;
    this.catalog = catalog;
    dataset = catalog.identity();
  }

  int holder(int sample) {
    return peers.holderOf(catalog.home(sample));
  }

  boolean isOwn(int sample) {
    return holder(sample) == peers.self();
  }

  /** Serves this node's samples, as far as the reader gives them. */
  void offer(IntFunction<Optional<Fetched>> reader) {
    peers.offer(
        Peers.Topic.SAMPLE,
        dataset,
        sample ->
            sample >= 0 && sample < catalog.size() && isOwn(sample)
                ? reader.apply(sample).map(Partition::pack).orElse(List.of())
                : List.of());
  }

  Optional<Fetched> ask(int sample) {
    return peers.ask(holder(sample), Peers.Topic.SAMPLE, dataset, sample).map(Partition::unpack);
  }

  /** Runs a read of the sample while no other does, so that it comes from storage once. */
  Fetched alone(int sample, Shelf.Job read) throws BadSampleException {
    ReentrantLock lock = locks.get(sample % LOCKS);
    lock.lock();
    try {
      return read.run();
    } finally {
      lock.unlock();
    }
  }

  private static List<MemorySegment> pack(Fetched sample) {
    Map<String, MemorySegment> parts = new HashMap<>(sample.parts());
    parts.put(VERSION, MemorySegment.ofArray(sample.version().getBytes(StandardCharsets.UTF_8)));
    return Entry.pack(parts);
  }

  private static Fetched unpack(MemorySegment entry) {
    Map<String, MemorySegment> parts = Entry.unpack(entry);
    byte[] version = Objects.requireNonNull(parts.remove(VERSION)).toArray(ValueLayout.JAVA_BYTE);
    return new Fetched(parts, new String(version, StandardCharsets.UTF_8));
  }
}
