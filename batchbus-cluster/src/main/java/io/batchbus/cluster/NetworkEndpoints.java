package io.batchbus.cluster;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.ListedStream;
import io.batchbus.pipeline.Network;
import io.batchbus.pipeline.cache.Peers;
import io.batchbus.pipeline.spec.Address;
import io.batchbus.pipeline.spec.Option;
import io.batchbus.pipeline.spec.StreamOptions;
import io.batchbus.planner.shard.NodeRanks;
import io.batchbus.server.remote.RemoteScheduler;
import java.util.List;
import java.util.Optional;
import java.util.function.Consumer;

/** A stream's gRPC server, and its connections to its peers. */
record NetworkEndpoints(
    RpcServer rpcServer, Optional<PeerRing> ring, Optional<RemoteScheduler> remote)
    implements Network {
  /** Lets the pipeline find this module. */
  public static final class Provider implements Network.Provider {
    @Override
    public Network listen(StreamOptions options, Consumer<String> warn) {
      return NetworkEndpoints.listen(options, warn);
    }
  }

  private static Network listen(StreamOptions options, Consumer<String> warn) {
    Credentials credentials = Credentials.of(options);
    Optional<Address> listen = options.addresses(Option.LISTEN).stream().findAny();
    List<Address> peers = options.addresses(Option.PEERS);
    int self = peers.isEmpty() ? 0 : ownPosition(listen, peers);
    Optional<NodeRanks> part = options.part();
    if (part.filter(job -> job.localises() && job.node() != self).isPresent()) {
      throw new BatchbusException(
          "this node has the ranks %s, and place %d in --peers. List the nodes in the order of their ranks"
              .formatted(part.get(), self + 1));
    }
    RpcServer rpcServer = new RpcServer(listen.orElseGet(() -> peers.get(self)), credentials);
    int threads = options.remoteThreads();
    return new NetworkEndpoints(
        rpcServer,
        peers.isEmpty()
            ? Optional.empty()
            : Optional.of(
                new PeerRing(rpcServer, peers, self, credentials, options.stallTimeout(), warn)),
        threads == 0 ? Optional.empty() : Optional.of(new RemoteScheduler(threads)));
  }

  private static int ownPosition(Optional<Address> listen, List<Address> peers) {
    List<Address> own =
        listen.filter(peers::contains).isPresent()
            ? List.of(listen.get())
            : peers.stream()
                .filter(peer -> listen.map(Address::port).orElse(peer.port()) == peer.port())
                .filter(RpcServer::isOfThisMachine)
                .toList();
    if (own.size() != 1) {
      throw new BatchbusException(
          own.isEmpty()
              ? "none of --peers is on this machine. List this node too"
              : "several of --peers are on this machine. Name this stream's own with --listen");
    }
    return peers.indexOf(own.getFirst());
  }

  @Override
  public Optional<Peers> peers() {
    return ring.map(Peers.class::cast);
  }

  @Override
  public void open(ListedStream stream) {
    remote.ifPresent(work -> RemoteWork.offer(rpcServer, work, stream.rowSettings()));
    rpcServer.refuseUnrouted();
  }

  @Override
  public void close() {
    rpcServer.close();
    ring.ifPresent(PeerRing::close);
  }
}
