package io.batchbus.cli.serve;

import io.batchbus.pipeline.ListedStream;
import io.batchbus.pipeline.source.CatalogSource;
import io.batchbus.pipeline.spec.StreamSpec;
import io.batchbus.protocol.NameReservation;
import io.batchbus.server.StreamServer;
import io.batchbus.server.connection.StartupResponder;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** A stream of the built-in pipeline, in this process. */
public record LocalStream(
    CatalogSource source, StreamServer server, Optional<NetworkEndpoints> network)
    implements AutoCloseable {
  /**
   * Lists the source, and starts. The claim is given up when the stream ends, or if it never
   * starts. Consumers get the warnings that come after the start, too.
   */
  public static LocalStream start(
      NameReservation reservation, DataOptions data, Consumer<String> show) {
    CompletableFuture<StreamServer> started = new CompletableFuture<>();
    Consumer<String> warn =
        message -> {
          if (started.isDone()) {
            started.resultNow().warnConsumers(message);
          }
          show.accept(message);
        };
    Optional<NetworkEndpoints> network = Optional.empty();
    try (StartupResponder responder = StartupResponder.open(reservation)) {
      StreamSpec spec = data.spec();
      network = NetworkEndpoints.listen(spec.options(), warn);
      ListedStream listed = ListedStream.list(spec, network.flatMap(NetworkEndpoints::peers), warn);
      CatalogSource source = listed.source();
      StreamServer server =
          listed.serve(
              responder, network.flatMap(NetworkEndpoints::remote), Devices.open(spec.options()));
      started.complete(server);
      network.ifPresent(open -> open.open(() -> data.rowSettings(source)));
      return new LocalStream(source, server, network);
    } catch (RuntimeException e) {
      network.ifPresent(NetworkEndpoints::close);
      reservation.close();
      throw e;
    }
  }

  public String announcement(String name, DataOptions data) {
    return "serving \"%s\": %s (%s)"
        .formatted(
            name,
            DataOptions.contents(source),
            Stream.concat(
                    data.summary(source.recipeFields()),
                    Stream.of("seed " + data.spec().options().seed()))
                .collect(Collectors.joining(", ")));
  }

  @Override
  public void close() {
    server.close();
    network.ifPresent(NetworkEndpoints::close);
  }
}
