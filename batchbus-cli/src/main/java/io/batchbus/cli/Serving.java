package io.batchbus.cli;

import io.batchbus.pipeline.CatalogSource;
import io.batchbus.protocol.Claim;
import io.batchbus.server.Lobby;
import io.batchbus.server.StreamServer;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;

/** A stream of the built-in pipeline, in this process. */
record Serving(CatalogSource source, StreamServer server, Optional<Network> network)
    implements AutoCloseable {
  /**
   * Lists the source, and starts. The claim is given up when the stream ends, or if it never
   * starts. Consumers get the warnings that come after the start, too.
   */
  static Serving start(Claim claim, ServeOptions options, Consumer<String> show) {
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
      network = options.connect(warn);
      CatalogSource source = options.open(network.flatMap(Network::peers), warn);
      StreamServer server =
          StreamServer.start(
              lobby,
              options.pipeline(source, network.flatMap(Network::errands)),
              options.settings(source));
      started.complete(server);
      network.ifPresent(open -> open.open(() -> options.material.terms(source)));
      return new Serving(source, server, network);
    } catch (RuntimeException e) {
      network.ifPresent(Network::close);
      claim.close();
      throw e;
    }
  }

  String announcement(String name, ServeOptions options) {
    return "serving \"%s\": %s (%s)"
        .formatted(name, Material.contents(source), options.summary(source.recipeFields()));
  }

  @Override
  public void close() {
    server.close();
    network.ifPresent(Network::close);
  }
}
