package io.batchbus.cli.sweep;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.LocalStream;
import io.batchbus.pipeline.StreamNames;
import io.batchbus.pipeline.spec.StreamSpec;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.NameReservation;
import io.batchbus.server.StreamServer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;
import java.util.stream.Stream;

/**
 * A sweep's streams, one for each recipe. The first holds the listing, and lasts for the whole
 * sweep. The others run only while a job needs them.
 */
final class SweepStreams implements AutoCloseable {
  final LocalStream first;

  private final Map<String, StreamSpec> specs;
  private final Consumer<String> warn;
  private final Map<String, StreamServer> running = new LinkedHashMap<>();
  private final List<StreamServer> started = new ArrayList<>();

  /** Takes the specs by their streams' names. */
  SweepStreams(Map<String, StreamSpec> specs, Consumer<String> warn) {
    this.specs = specs;
    this.warn = warn;
    String name = specs.keySet().iterator().next();
    first = LocalStream.start(StreamNames.reserve(name), specOf(name), warn);
    running.put(name, first.server());
    started.add(first.server());
  }

  /** Starts that stream, unless it has been started. */
  void require(String name) {
    if (!running.containsKey(name)) {
      started.add(start(name));
      running.put(name, started.getLast());
    }
  }

  private StreamServer start(String name) {
    StreamSpec spec = specOf(name);
    NameReservation reservation = StreamNames.reserve(name);
    return first.canShareWith(spec)
        ? first.add(reservation, spec)
        : LocalStream.start(reservation, spec, warn).server();
  }

  private StreamSpec specOf(String name) {
    return Objects.requireNonNull(specs.get(name));
  }

  void endAllBut(Set<String> needed) {
    for (String name : running.keySet().stream().skip(1).toList()) {
      // Its last consumer's samples are counted only if it sees that consumer leave.
      if (!needed.contains(name)
          && Objects.requireNonNull(running.get(name)).status().consumers().isEmpty()) {
        running.remove(name).close();
      }
    }
  }

  /** Waits for that long. Throws if the sweep has no stream left to go on with. */
  void await(Duration time) {
    var ending = first.server().awaitEnd(time);
    if (ending.isPresent() && (specs.size() == 1 || !ending.get().failed())) {
      throw new BatchbusException(ending.get().message());
    }
    if (ending.isPresent()) { // One recipe's failure is only that of its own jobs.
      LockSupport.parkNanos(time.toNanos());
    }
  }

  /** Includes those that have ended. */
  Stream<StreamServer> all() {
    return started.stream();
  }

  Stream<Frame.Status> running() {
    return running.values().stream().map(StreamServer::status);
  }

  @Override
  public void close() {
    running.values().forEach(StreamServer::close);
    first.close();
  }
}
