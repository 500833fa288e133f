package io.batchbus.cli;

import io.batchbus.BatchbusException;
import io.batchbus.StreamClosedException;
import io.batchbus.StreamFailedException;
import io.batchbus.StreamNotFoundException;
import io.batchbus.control.StreamControl;
import io.batchbus.pipeline.CatalogSource;
import io.batchbus.protocol.Claim;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.StreamDirectory;
import io.batchbus.server.StreamServer;
import io.batchbus.source.Field;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Spec;

@Command(
    name = "serve",
    description = "Serve a folder, shards or a table as a stream, until it is stopped.")
final class ServeCommand implements Runnable {
  private static final Duration REFRESH = Duration.ofMillis(200);
  private static final Duration OWNER_TIMEOUT = Duration.ofSeconds(30);

  @Mixin private final ServeOptions options = new ServeOptions();
  @Spec private @Nullable CommandSpec spec;

  @Override
  public void run() {
    options.check(Objects.requireNonNull(spec).commandLine());
    String name = options.name();
    StreamDirectory directory = StreamDirectory.ofUser();
    for (int attempt = 0; ; attempt++) {
      Optional<Claim> claim = directory.claim(name);
      if (claim.isPresent()) {
        serve(claim.get());
        return;
      }
      try {
        joinOwner(name, new StreamControl(directory, OWNER_TIMEOUT).describeOnceListed(name));
        return;
      } catch (StreamNotFoundException | StreamClosedException | StreamFailedException e) {
        if (attempt > 0 && directory.running().contains(name)) {
          throw e; // The owner is frozen. One that was only going away has left the name free.
        }
      }
    }
  }

  private void joinOwner(String name, StreamControl.Report owner) {
    Map<String, String> running = owner.settings();
    List<String> differences =
        options.required().stream()
            .filter(wanted -> !wanted.value().equals(running.get(wanted.name())))
            .map(
                wanted ->
                    Printable.of(
                        "%s is %s, not %s"
                            .formatted(wanted.name(), running.get(wanted.name()), wanted.value())))
            .toList();
    if (!differences.isEmpty()) {
      throw new BatchbusException(
          ("stream \"%s\" is already running (pid %d) with other settings: %s. Choose another"
                  + " --name, or run: batchbus stop %1$s")
              .formatted(name, owner.pid(), String.join("; ", differences)));
    }
    System.out.printf(
        "stream \"%s\" is already running with these settings (pid %d)%n", name, owner.pid());
  }

  private void serve(Claim claim) {
    StatusLine display = new StatusLine();
    ProgressDisplay progress = new ProgressDisplay(claim.name(), display);
    CountDownLatch reported = new CountDownLatch(1);
    try (Serving serving = Serving.start(claim, options, display::warn)) {
      StreamServer server = serving.server();
      CatalogSource source = serving.source();
      Runtime.getRuntime().addShutdownHook(new Thread(() -> stopOnSignal(server, reported)));
      display.say(serving.announcement(claim.name(), options));
      display.say(
          "read it with batchbus.Consumer(\"%s\", batch_size=64)%s"
              .formatted(
                  claim.name(), options.part().map(part -> " in the ranks " + part).orElse("")));
      List<String> fields = source.fields().stream().map(Field::name).toList();
      if (!fields.equals(List.of("image", "label", "index"))) {
        display.say("its fields are: " + Printable.of(String.join(", ", fields)));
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
      display.say(
          "%s: %s prepared, %s skipped"
              .formatted(
                  ending.get().message(),
                  Units.count(last.prepared(), "sample"),
                  Units.count(last.skipped())));
    } finally {
      reported.countDown();
    }
  }

  private static void stopOnSignal(StreamServer server, CountDownLatch reported) {
    server.close();
    try {
      boolean _ = reported.await(1, TimeUnit.SECONDS); // A blocked terminal must not keep us alive.
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }
}
