package io.batchbus.cli.serve;

import io.batchbus.BatchbusException;
import io.batchbus.cli.output.StatusLine;
import io.batchbus.pipeline.LocalStream;
import io.batchbus.pipeline.source.CatalogSource;
import io.batchbus.pipeline.spec.Option;
import io.batchbus.pipeline.spec.StreamSpec;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.NameReservation;
import io.batchbus.server.StreamServer;
import io.batchbus.text.Units;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;

/** Runs a stream until it ends, and shows its progress. */
final class ForegroundStream {
  private static final Duration REFRESH = Duration.ofMillis(200);

  private ForegroundStream() {}

  /** {@code greeting} gives the lines to print once it is ready. */
  static void serve(
      NameReservation reservation,
      StreamSpec spec,
      Function<CatalogSource, List<String>> greeting) {
    StatusLine display = new StatusLine();
    ProgressDisplay progress = new ProgressDisplay(reservation.name(), display);
    CountDownLatch reported = new CountDownLatch(1);
    try (LocalStream serving = LocalStream.start(reservation, spec, display::warn)) {
      StreamServer server = serving.server();
      // A scheduler that ends one job signals this process too. Other jobs then start it again.
      Runnable end = spec.options().isSet(Option.ON_DEMAND) ? serving::abandon : server::close;
      Runtime.getRuntime().addShutdownHook(new Thread(() -> stopOnSignal(end, reported)));
      greeting.apply(serving.source()).forEach(display::println);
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
