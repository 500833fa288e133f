package io.batchbus.cluster;

import io.batchbus.pipeline.cache.Peers;
import io.batchbus.pipeline.spec.Address;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.Consumer;
import java.util.function.IntFunction;

/** The nodes of a partitioned cache. */
final class PeerRing implements Peers, AutoCloseable {
  /**
   * Building an index may mean reading a whole shard. A dead node is noticed by its pings instead.
   */
  private static final Duration INDEX_TIMEOUT = Duration.ofDays(1);

  private final RpcServer rpcServer;
  private final int count;
  private final int self;
  private final Duration timeout;
  private final Map<Integer, Peer> others = new HashMap<>();
  private final LongAdder hits = new LongAdder();
  private final LongAdder misses = new LongAdder();
  private final LongAdder bytes = new LongAdder();
  private volatile boolean offersSamples;

  /** Takes all nodes in their order, and this one's place among them. */
  PeerRing(
      RpcServer rpcServer,
      List<Address> nodes,
      int self,
      Credentials credentials,
      Duration timeout,
      Consumer<String> warn) {
    this.rpcServer = rpcServer;
    this.self = self;
    this.timeout = timeout;
    count = nodes.size();
    rpcServer.route(
        RpcFormat.Call.PING, positionOf(self), _ -> offersSamples ? Peer.HAS_SAMPLES : new byte[0]);
    for (int node = 0; node < count; node++) {
      if (node != self) {
        others.put(
            node,
            new Peer(
                new RpcClient(nodes.get(node), credentials, RpcFormat.RELEASE),
                positionOf(node),
                warn));
      }
    }
  }

  private Map<String, String> positionOf(int node) {
    return Map.of("place in --peers", "%d of %d".formatted(node + 1, count));
  }

  @Override
  public int count() {
    return count;
  }

  @Override
  public int self() {
    return self;
  }

  @Override
  public void offer(Topic topic, String dataset, IntFunction<List<MemorySegment>> answers) {
    rpcServer.route(
        callFor(topic),
        Map.of("dataset", dataset),
        request -> RpcFormat.join(answers.apply(ByteBuffer.wrap(request).getInt())));
    if (topic == Topic.SAMPLE) {
      offersSamples = true;
    }
  }

  @Override
  public Optional<MemorySegment> ask(int node, Topic topic, String dataset, int number) {
    byte[] request = ByteBuffer.allocate(Integer.BYTES).putInt(number).array();
    Optional<byte[]> answer =
        Objects.requireNonNull(others.get(node))
            .ask(
                callFor(topic),
                Map.of("dataset", dataset),
                request,
                topic == Topic.INDEX ? INDEX_TIMEOUT : timeout)
            .filter(content -> content.length > 0);
    if (topic == Topic.SAMPLE) {
      (answer.isPresent() ? hits : misses).increment();
      answer.ifPresent(content -> bytes.add(content.length));
    }
    return answer.map(MemorySegment::ofArray);
  }

  private static RpcFormat.Call callFor(Topic topic) {
    return topic == Topic.SAMPLE ? RpcFormat.Call.SAMPLE : RpcFormat.Call.INDEX;
  }

  @Override
  public Map<String, Long> counters() {
    return Map.of("peer_hits", hits.sum(), "peer_misses", misses.sum(), "peer_bytes", bytes.sum());
  }

  @Override
  public void close() {
    others.values().forEach(Peer::close);
  }
}
