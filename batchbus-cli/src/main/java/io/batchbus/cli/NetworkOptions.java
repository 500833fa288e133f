package io.batchbus.cli;

import io.batchbus.BatchbusException;
import io.batchbus.cluster.Access;
import io.batchbus.cluster.Address;
import io.batchbus.cluster.Listener;
import io.batchbus.cluster.PeerRing;
import io.batchbus.planner.JobPart;
import io.batchbus.protocol.Frame;
import io.batchbus.server.Errands;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

/** The options of {@code serve} that make it listen. */
final class NetworkOptions {
  private static final int MAX_PEERS = 1024;
  private static final int USUAL_REMOTE_THREADS = 16;

  @Option(
      names = "--listen",
      paramLabel = "HOST:PORT",
      converter = AccessOptions.Typed.class,
      description =
          "Take calls here, from remote workers or peers. Default: nowhere, or this node's address in --peers.")
  private @Nullable Address listen;

  @Option(
      names = "--peers",
      paramLabel = "HOST:PORT",
      split = ",",
      converter = AccessOptions.Typed.class,
      description = "All nodes of a partitioned cache, with this one, in the same order on each.")
  private List<Address> peers = new ArrayList<>();

  @Option(
      names = "--remote-threads",
      paramLabel = "N",
      description =
          "How many threads of remote workers to keep busy. Default: 16 with --listen, but none with --peers.")
  private @Nullable Integer remoteThreads;

  @Mixin private final AccessOptions access = new AccessOptions();

  boolean listens() {
    return listen != null || !peers.isEmpty();
  }

  void check(Faults faults, Optional<JobPart> part) {
    faults.range("--remote-threads", remoteThreads, Errands.MAX_THREADS);
    if (remoteThreads != null && !listens()) {
      faults.add("--remote-threads needs --listen");
    }
    if (peers.size() > MAX_PEERS || Set.copyOf(peers).size() < peers.size()) {
      faults.add("--peers takes up to %d addresses, each once".formatted(MAX_PEERS));
    }
    if (part.filter(
            job ->
                job.localises()
                    && (job.ranks() * peers.size() != job.world()
                        || job.firstRank() % job.ranks() != 0))
        .isPresent()) {
      faults.add("--locality needs equally many ranks on every node, and each node in --peers");
    }
  }

  Optional<Network> open(Optional<JobPart> part, Duration patience, Consumer<String> warn) {
    if (!listens()) {
      return Optional.empty();
    }
    Access secret = access.read();
    int self = peers.isEmpty() ? 0 : ownPlace();
    if (part.filter(job -> job.localises() && job.node() != self).isPresent()) {
      throw new BatchbusException(
          "this node has the ranks %s, and place %d in --peers. List the nodes in the order of their ranks"
              .formatted(part.get(), self + 1));
    }
    Listener listener = new Listener(listen != null ? listen : peers.get(self), secret);
    int threads =
        Objects.requireNonNullElse(remoteThreads, peers.isEmpty() ? USUAL_REMOTE_THREADS : 0);
    return Optional.of(
        new Network(
            listener,
            peers.isEmpty()
                ? Optional.empty()
                : Optional.of(new PeerRing(listener, peers, self, secret, patience, warn)),
            threads == 0 ? Optional.empty() : Optional.of(new Errands(threads))));
  }

  private int ownPlace() {
    List<Address> own =
        peers.contains(listen)
            ? List.of(Objects.requireNonNull(listen))
            : peers.stream()
                .filter(
                    peer ->
                        (listen == null || peer.port() == listen.port()) && peer.isOfThisMachine())
                .toList();
    if (own.size() != 1) {
      throw new BatchbusException(
          own.isEmpty()
              ? "none of --peers is on this machine. List this node too"
              : "several of --peers are on this machine. Name this stream's own with --listen");
    }
    return peers.indexOf(own.getFirst());
  }

  List<Frame.Setting> shown() {
    return List.of(
        new Frame.Setting("listen", Objects.toString(listen, "none")),
        new Frame.Setting(
            "peers",
            peers.isEmpty()
                ? "none"
                : peers.stream().map(Address::toString).collect(Collectors.joining(","))));
  }
}
