package io.batchbus.pipeline;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.CatalogSource;
import io.batchbus.pipeline.spec.Option;
import io.batchbus.pipeline.spec.StreamSpec;
import io.batchbus.protocol.NameReservation;
import io.batchbus.server.StreamServer;
import io.batchbus.server.connection.StartupResponder;
import io.batchbus.server.source.PipelineSettings;
import java.time.temporal.ChronoUnit;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;

/**
 * A stream of the built-in pipeline that runs in this process, and the streams of other recipes
 * that are added to it. The command line, Python's {@code load} and the Java API all start here.
 */
public final class LocalStream implements AutoCloseable {
  private final ListedStream listed;
  private final StreamServer server;
  private final Optional<Network> network;

  /** It is read without a lock, since a thread that warns may hold one that a server needs. */
  private final Map<StreamServer, StreamSpec> streams = new ConcurrentHashMap<>();

  private boolean hasEnded;

  private LocalStream(ListedStream listed, StreamServer server, Optional<Network> network) {
    this.listed = listed;
    this.server = server;
    this.network = network;
    streams.put(server, listed.spec());
  }

  /**
   * Lists the source, and starts serving. The name is released when the stream ends or fails to
   * start. Warnings that come after the start go to the consumers too.
   */
  public static LocalStream start(
      NameReservation reservation, StreamSpec spec, Consumer<String> show) {
    CompletableFuture<LocalStream> started = new CompletableFuture<>();
    Consumer<String> warn =
        message -> {
          if (started.isDone()) {
            started.resultNow().running().forEach(each -> each.warnConsumers(message));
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
          StreamServer.start(
              responder,
              listed.pipeline(
                  network.flatMap(Network::remote), other -> started.join().addForLoad(other)),
              listed.settings());
      release = server::close; // The server now owns the source.
      started.complete(new LocalStream(listed, server, network));
      network.ifPresent(endpoints -> endpoints.open(listed));
      return started.resultNow();
    } catch (RuntimeException | Error e) {
      network.ifPresent(Network::close);
      reservation.close();
      release.run();
      throw e;
    }
  }

  /** Returns the first stream. */
  public StreamServer server() {
    return server;
  }

  public Optional<Network> network() {
    return network;
  }

  public CatalogSource source() {
    return listed.source();
  }

  /** Returns whether {@link #add} takes that spec now. */
  public boolean canShareWith(StreamSpec other) {
    return listed.canShareWith(other) && !running().isEmpty();
  }

  /** Starts a stream of another recipe, which shares the listing and the caches. */
  public StreamServer add(NameReservation reservation, StreamSpec spec) {
    Runnable release = () -> {};
    try (StartupResponder responder = StartupResponder.open(reservation)) {
      ListedStream other = new ListedStream(spec, source().with(spec.recipe()));
      release = other.source()::close;
      return serve(responder, other);
    } catch (RuntimeException | Error e) {
      reservation.close();
      release.run();
      throw e;
    }
  }

  private synchronized StreamServer serve(StartupResponder responder, ListedStream other) {
    if (hasEnded || running().isEmpty()) {
      throw new BatchbusException("the server is ending");
    }
    StreamServer added = startSharing(responder, other);
    streams.put(added, other.spec());
    return added;
  }

  /** It shares the decoding too, if some stream has its order and room for its rows. */
  private StreamServer startSharing(StartupResponder responder, ListedStream other) {
    PipelineSettings pipeline = other.pipeline(Optional.empty(), this::addForLoad);
    for (Map.Entry<StreamServer, StreamSpec> stream : streams.entrySet()) {
      try {
        if (stream.getValue().canShareBlocksWith(other.spec())) {
          return stream.getKey().startBeside(responder, pipeline, other.settings());
        }
      } catch (BatchbusException _) {
        // Its rows do not fit there, or that stream has just ended.
      }
    }
    return StreamServer.start(responder, pipeline, other.settings());
  }

  private List<StreamServer> running() {
    streams.keySet().removeIf(StreamServer::hasEnded);
    return List.copyOf(streams.keySet());
  }

  private synchronized List<StreamServer> refuseMore() {
    hasEnded = true;
    return running();
  }

  /** Returns the new stream's name, or nothing if the caller must start a server of its own. */
  private String addForLoad(StreamSpec spec) {
    if (!listed.spec().options().isSet(Option.ON_DEMAND)
        || !(spec.options().isSet(Option.SAME_LISTING) || source().isCurrent())) {
      return "";
    }
    try {
      return switch (StreamNames.claimFirst(StreamNames.forLoad(spec), spec)) {
        case StreamNames.Taken taken -> taken.name();
        case StreamNames.Reserved(NameReservation reservation) -> {
          add(reservation, spec);
          yield reservation.name();
        }
      };
    } catch (BatchbusException e) {
      return ""; // If the recipe is at fault, that server will say so.
    }
  }

  /** Waits until this stream and all that were added have ended. */
  public void awaitAll() {
    while (!endIfIdle()) {
      running().forEach(each -> each.awaitEnd(ChronoUnit.MILLENNIA.getDuration()));
    }
  }

  private synchronized boolean endIfIdle() {
    hasEnded |= running().isEmpty();
    return running().isEmpty();
  }

  /** Stops all as if this process had died: their consumers look for another server. */
  public void abandon() {
    refuseMore().forEach(StreamServer::abandon);
  }

  @Override
  public void close() {
    refuseMore().forEach(StreamServer::close);
    server.close();
    network.ifPresent(Network::close);
  }
}
