package io.batchbus.pipeline;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.cache.Peers;
import io.batchbus.pipeline.spec.StreamOptions;
import io.batchbus.server.remote.RemoteScheduler;
import java.util.Optional;
import java.util.ServiceLoader;
import java.util.function.Consumer;

/** What a stream has open on the network, for its peers and remote workers. */
public interface Network extends AutoCloseable {
  /** The service that the module batchbus-cluster provides. */
  interface Provider {
    Network listen(StreamOptions options, Consumer<String> warn);
  }

  static Provider provider() {
    return ServiceLoader.load(Provider.class)
        .findFirst()
        .orElseThrow(
            () ->
                new BatchbusException(
                    "--listen and --peers need the module io.batchbus:batchbus-cluster. Add it to the class path"));
  }

  Optional<Peers> peers();

  Optional<RemoteScheduler> remote();

  /** Lets remote workers take blocks, once the stream has started. */
  void open(ListedStream stream);

  @Override
  void close();
}
