package io.batchbus.cli.serve;

import io.batchbus.BatchbusException;
import io.batchbus.StreamClosedException;
import io.batchbus.StreamFailedException;
import io.batchbus.StreamNotFoundException;
import io.batchbus.cli.output.StatusLine;
import io.batchbus.pipeline.source.CatalogSource;
import io.batchbus.pipeline.spec.Option;
import io.batchbus.pipeline.spec.SpecJson;
import io.batchbus.pipeline.spec.StreamSpec;
import io.batchbus.pipeline.storage.Digest;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.NameReservation;
import io.batchbus.protocol.StreamControl;
import io.batchbus.protocol.StreamDirectory;
import io.batchbus.server.StreamServer;
import io.batchbus.source.Field;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;

@Command(
    name = "serve",
    description = "Serve a folder, shards or a table as a stream, until it is stopped.")
public final class ServeCommand implements Runnable {
  private static final Duration REFRESH = Duration.ofMillis(200);
  private static final Duration OWNER_TIMEOUT = Duration.ofSeconds(30);
  private static final Duration SHORT_OWNER_TIMEOUT = Duration.ofSeconds(5);
  private static final int MAX_VERSIONS = 256;
  private static final int DIGITS = 6;

  @Mixin private final ServeOptions options = new ServeOptions();

  /**
   * For the Python client: the start of a name, {@code LABEL@} and six digits, which the spec
   * completes. The first line of output is then the name of a stream that fits.
   */
  @CommandLine.Option(names = "--name-prefix", hidden = true)
  private @Nullable String prefix;

  @Override
  public void run() {
    StreamSpec spec = options.check();
    if (prefix == null) {
      String name = options.name();
      serveOrCompare(name, spec, OWNER_TIMEOUT).ifPresent(owner -> report(name, owner));
    } else {
      serveOnDemand(prefix, spec);
    }
  }

  /** Streams of one spec and of other versions of its source take the names that follow. */
  private void serveOnDemand(String start, StreamSpec spec) {
    for (int version = 0; version < MAX_VERSIONS; version++) {
      String digest = Digest.of(List.of(spec.canonical().toString(), String.valueOf(version)));
      String name = start + digest.substring(0, DIGITS);
      Optional<StreamControl.Comparison> owner;
      try {
        owner = serveOrCompare(name, spec, SHORT_OWNER_TIMEOUT);
      } catch (StreamFailedException _) {
        continue; // It is frozen, so nobody can tell what it serves.
      }
      if (owner.map(found -> found.differences().isEmpty()).orElse(true)) {
        owner.ifPresent(_ -> System.out.println(name));
        return;
      }
    }
    throw new BatchbusException(
        "%d streams of other versions of this source are running. Close the loaders that read them"
            .formatted(MAX_VERSIONS));
  }

  /** Serves until the stream ends, or else returns how the name's owner differs. */
  private Optional<StreamControl.Comparison> serveOrCompare(
      String name, StreamSpec spec, Duration timeout) {
    StreamDirectory directory = StreamDirectory.ofUser();
    for (int attempt = 1; ; attempt++) {
      Optional<NameReservation> reservation = directory.reservation(name);
      if (reservation.isPresent()) {
        serve(reservation.get(), spec);
        return Optional.empty();
      }
      try {
        return Optional.of(
            new StreamControl(directory, timeout).compare(name, SpecJson.write(spec)));
      } catch (StreamNotFoundException | StreamClosedException | StreamFailedException e) {
        // One that was only going away has left the name free.
        if (attempt > 1 && directory.isRunning(name)) {
          throw e;
        }
      }
    }
  }

  private static void report(String name, StreamControl.Comparison owner) {
    if (!owner.differences().isEmpty()) {
      throw new BatchbusException(
          ("stream \"%s\" is already running (pid %d) with other settings: %s. Choose another"
                  + " --name, or run: batchbus stop %1$s")
              .formatted(
                  name,
                  owner.pid(),
                  owner.differences().stream()
                      .map(
                          each ->
                              "%s is %s, not %s".formatted(each.name(), each.there(), each.here()))
                      .collect(Collectors.joining("; "))));
    }
    System.out.printf(
        "stream \"%s\" is already running with these settings (pid %d)%n", name, owner.pid());
  }

  private void serve(NameReservation reservation, StreamSpec spec) {
    StatusLine display = new StatusLine();
    ProgressDisplay progress = new ProgressDisplay(reservation.name(), display);
    CountDownLatch reported = new CountDownLatch(1);
    try (LocalStream serving = LocalStream.start(reservation, options.data, display::warn)) {
      StreamServer server = serving.server();
      CatalogSource source = serving.source();
      // A scheduler signals all of a job's processes, and other jobs may be reading this one.
      Runnable end = spec.options().isSet(Option.ON_DEMAND) ? server::abandon : server::close;
      Runtime.getRuntime().addShutdownHook(new Thread(() -> stopOnSignal(end, reported)));
      if (prefix != null) {
        display.println(reservation.name());
      }
      display.println(serving.announcement(reservation.name(), options.data));
      display.println(
          "read it with batchbus.Consumer(\"%s\", batch_size=64)%s"
              .formatted(
                  reservation.name(),
                  spec.options().part().map(part -> " in the ranks " + part).orElse("")));
      List<String> fields = source.fields().stream().map(Field::name).toList();
      if (!fields.equals(List.of("image", "label", "index", "path"))) {
        display.println("its fields are: " + Printable.of(String.join(", ", fields)));
      }
      Optional<Frame.Closed> ending;
      do {
        ending = server.awaitEnd(REFRESH);
        server.takeNotices().forEach(display::warn);
        progress.show(server.status());
      } while (ending.isEmpty());
      display.clear();
      if (ending.get().failed()) {
        throw new BatchbusException(ending.get().message());
      }
      Frame.Status last = server.status();
      display.println(
          "%s: %s prepared, %s skipped"
              .formatted(
                  ending.get().message(),
                  Units.count(last.prepared(), "sample"),
                  Units.count(last.skipped())));
    } finally {
      reported.countDown();
    }
  }

  private static void stopOnSignal(Runnable end, CountDownLatch reported) {
    end.run();
    try {
      boolean _ = reported.await(1, TimeUnit.SECONDS); // A blocked terminal must not keep us alive.
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }
}
