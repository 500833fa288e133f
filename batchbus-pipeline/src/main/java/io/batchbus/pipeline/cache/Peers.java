package io.batchbus.pipeline.cache;

import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.IntFunction;

/** The streams of the same source on other nodes. Any thread may call it. */
public interface Peers {
  /** What a node can be asked for, always by a number in its own source. */
  enum Topic {
    SAMPLE,
    INDEX
  }

  /** Returns how many nodes there are, with this one. */
  int count();

  int self();

  /** Returns the node that caches whatever has that partition key. */
  default int holderOf(long partitionKey) {
    return Math.floorMod(partitionKey, count());
  }

  /** Answers those who name the same dataset from now on. An empty answer sends them to storage. */
  void offer(Topic topic, String dataset, IntFunction<List<MemorySegment>> answers);

  /** Returns that node's answer; nothing if it has none, or is dead. */
  Optional<MemorySegment> ask(int node, Topic topic, String dataset, int number);

  Map<String, Long> counters();
}
