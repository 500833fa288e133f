package io.batchbus.pipeline;

import io.batchbus.pipeline.source.CatalogSource;
import io.batchbus.pipeline.spec.StreamSpec;
import io.batchbus.protocol.NameReservation;
import io.batchbus.server.StreamServer;
import io.batchbus.server.connection.StartupResponder;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;

/**
 * A stream of the built-in pipeline that runs in this process. The command line, Python's {@code
 * load} and the Java API all start theirs here.
 */
public record LocalStream(CatalogSource source, StreamServer server, Optional<Network> network)
    implements AutoCloseable {
  /**
   * Lists the source, and starts serving. The name is released when the stream ends or fails to
   * start. Warnings that come after the start go to the consumers too.
   */
  public static LocalStream start(
      NameReservation reservation, StreamSpec spec, Consumer<String> show) {
    CompletableFuture<StreamServer> started = new CompletableFuture<>();
    Consumer<String> warn =
        message -> {
          if (started.isDone()) {
            started.resultNow().warnConsumers(message);
          }
          show.accept(message);
        };
    Optional<Network> network = Optional.empty();
    Runnable release = () -> {};
    try (StartupResponder responder = StartupResponder.open(reservation)) {
      if (spec.options().listens()) {
        network = Optional.of(Network.provider().listen(spec.options(), warn));
      }
      ListedStream listed = ListedStream.list(spec, network.flatMap(Network::peers), warn);
      release = listed.source()::close;
      StreamServer server =
          listed.serve(
              responder, network.flatMap(Network::remote), Devices.checked(spec.options()));
      release = server::close; // The server now owns the source.
      started.complete(server);
      network.ifPresent(endpoints -> endpoints.open(listed));
      return new LocalStream(listed.source(), server, network);
    } catch (RuntimeException | Error e) {
      network.ifPresent(Network::close);
      reservation.close();
      release.run();
      throw e;
    }
  }

  @Override
  public void close() {
    server.close();
    network.ifPresent(Network::close);
  }
}
