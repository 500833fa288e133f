package io.batchbus.cli.serve;

import io.batchbus.BatchbusException;
import io.batchbus.cluster.Credentials;
import io.batchbus.cluster.PeerRing;
import io.batchbus.cluster.RemoteWork;
import io.batchbus.cluster.RpcServer;
import io.batchbus.pipeline.spec.Address;
import io.batchbus.pipeline.spec.Option;
import io.batchbus.pipeline.spec.StreamOptions;
import io.batchbus.planner.shard.NodeRanks;
import io.batchbus.server.remote.RemoteScheduler;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.function.Supplier;

/** What a stream has open on the network. */
record NetworkEndpoints(
    RpcServer rpcServer, Optional<PeerRing> peers, Optional<RemoteScheduler> remote)
    implements AutoCloseable {
  /** Starts to listen, if that was asked for. */
  static Optional<NetworkEndpoints> listen(StreamOptions options, Consumer<String> warn) {
    if (!options.listens()) {
      return Optional.empty();
    }
    Credentials credentials = credentials(options);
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
    return Optional.of(
        new NetworkEndpoints(
            rpcServer,
            peers.isEmpty()
                ? Optional.empty()
                : Optional.of(
                    new PeerRing(
                        rpcServer, peers, self, credentials, options.stallTimeout(), warn)),
            threads == 0 ? Optional.empty() : Optional.of(new RemoteScheduler(threads))));
  }

  static Credentials credentials(StreamOptions options) {
    try {
      return Credentials.of(options.path(Option.TOKEN_FILE), options.path(Option.TLS));
    } catch (BatchbusException e) {
      throw new MisuseException(e);
    }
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

  /** The stream has started, so workers can have its blocks. */
  void open(Supplier<Map<String, String>> settings) {
    remote.ifPresent(work -> RemoteWork.offer(rpcServer, work, settings.get()));
    rpcServer.refuseUnrouted();
  }

  @Override
  public void close() {
    rpcServer.close();
    peers.ifPresent(PeerRing::close);
  }
}
