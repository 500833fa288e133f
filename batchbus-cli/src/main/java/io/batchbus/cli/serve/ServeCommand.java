package io.batchbus.cli.serve;

import io.batchbus.BatchbusException;
import io.batchbus.cli.output.StatusLine;
import io.batchbus.pipeline.LocalStream;
import io.batchbus.pipeline.StreamNames;
import io.batchbus.pipeline.source.CatalogSource;
import io.batchbus.pipeline.spec.Option;
import io.batchbus.pipeline.spec.StreamSpec;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.NameReservation;
import io.batchbus.protocol.StreamControl;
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
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;

/** {@code batchbus serve}: one stream in the foreground. Python's {@code load} starts it too. */
@Command(
    name = "serve",
    description = "Serve a folder, shards or a table as a stream, until it is stopped.")
public final class ServeCommand implements Runnable {
  private static final Duration REFRESH = Duration.ofMillis(200);
  private static final Duration OWNER_TIMEOUT = Duration.ofSeconds(30);

  @Mixin private final ServeOptions options = new ServeOptions();

  @Mixin private final InputWatcher input = new InputWatcher();

  /** Under Python's {@code load} the spec names the stream, and that name is printed first. */
  @Override
  public void run() {
    StreamSpec spec = options.check();
    input.start();
    boolean isForLoad = spec.options().isSet(Option.ON_DEMAND);
    switch (isForLoad
        ? StreamNames.claimFirst(StreamNames.forLoad(spec), spec)
        : StreamNames.claim(options.name(), spec, OWNER_TIMEOUT)) {
      case StreamNames.Reserved(NameReservation reservation) -> serve(reservation, spec, isForLoad);
      case StreamNames.Taken taken when isForLoad -> System.out.println(taken.name());
      case StreamNames.Taken taken -> report(taken.name(), taken.owner());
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

  private void serve(NameReservation reservation, StreamSpec spec, boolean isForLoad) {
    StatusLine display = new StatusLine();
    ProgressDisplay progress = new ProgressDisplay(reservation.name(), display);
    CountDownLatch reported = new CountDownLatch(1);
    try (LocalStream serving = LocalStream.start(reservation, spec, display::warn)) {
      StreamServer server = serving.server();
      CatalogSource source = serving.source();
      // A scheduler that ends one job signals this process too. Other jobs then start it again.
      Runnable end = isForLoad ? serving::abandon : server::close;
      Runtime.getRuntime().addShutdownHook(new Thread(() -> stopOnSignal(end, reported)));
      if (isForLoad) {
        display.println(reservation.name());
      }
      display.println(options.announcement(reservation.name(), source));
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
      serving.awaitAll();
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
