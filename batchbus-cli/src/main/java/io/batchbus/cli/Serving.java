package io.batchbus.cli;

import io.batchbus.pipeline.CatalogSource;
import io.batchbus.pipeline.ListedStream;
import io.batchbus.pipeline.spec.StreamSpec;
import io.batchbus.protocol.Claim;
import io.batchbus.server.Lobby;
import io.batchbus.server.StreamServer;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** A stream of the built-in pipeline, in this process. */
record Serving(CatalogSource source, StreamServer server, Optional<Network> network)
    implements AutoCloseable {
  /**
   * Lists the source, and starts. The claim is given up when the stream ends, or if it never
   * starts. Consumers get the warnings that come after the start, too.
   */
  static Serving start(Claim claim, Material material, Consumer<String> show) {
    CompletableFuture<StreamServer> started = new CompletableFuture<>();
    Consumer<String> warn =
        message -> {
          if (started.isDone()) {
            started.resultNow().warnConsumers(message);
          }
          show.accept(message);
        };
    Optional<Network> network = Optional.empty();
    try (Lobby lobby = Lobby.open(claim)) {
      StreamSpec spec = material.spec();
      network = Network.listen(spec.options(), warn);
      ListedStream listed = ListedStream.list(spec, network.flatMap(Network::peers), warn);
      CatalogSource source = listed.source();
      StreamServer server =
          listed.serve(lobby, network.flatMap(Network::errands), Devices.open(spec.options()));
      started.complete(server);
      network.ifPresent(open -> open.open(() -> material.terms(source)));
      return new Serving(source, server, network);
    } catch (RuntimeException e) {
      network.ifPresent(Network::close);
      claim.close();
      throw e;
    }
  }

  String announcement(String name, Material material) {
    return "serving \"%s\": %s (%s)"
        .formatted(
            name,
            Material.contents(source),
            Stream.concat(
                    material.summary(source.recipeFields()),
                    Stream.of("seed " + material.spec().options().seed()))
                .collect(Collectors.joining(", ")));
  }

  @Override
  public void close() {
    server.close();
    network.ifPresent(Network::close);
  }
}
