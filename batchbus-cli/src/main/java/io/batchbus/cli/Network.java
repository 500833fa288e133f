package io.batchbus.cli;

import io.batchbus.cluster.Listener;
import io.batchbus.cluster.PeerRing;
import io.batchbus.cluster.RemoteWork;
import io.batchbus.server.Errands;
import java.util.Map;
import java.util.Optional;
import java.util.function.Supplier;

/** What a stream has open on the network. */
record Network(Listener listener, Optional<PeerRing> peers, Optional<Errands> errands)
    implements AutoCloseable {
  /** The stream has started, so workers can have its blocks. */
  void open(Supplier<Map<String, String>> terms) {
    errands.ifPresent(work -> RemoteWork.offer(listener, work, terms.get()));
    listener.seal();
  }

  @Override
  public void close() {
    listener.close();
    peers.ifPresent(PeerRing::close);
  }
}
