package io.batchbus.cli.serve;

import io.batchbus.cli.output.StatusLine;
import io.batchbus.cli.output.Terminal;
import io.batchbus.protocol.Frame;
import io.batchbus.text.Units;
import java.time.Duration;
import java.util.Comparator;

/** Shows how a stream is doing: one live line on a terminal, and plain lines anywhere else. */
final class ProgressDisplay {
  private static final int BAR_WIDTH = 20;

  private static final long PLAIN_INTERVAL_NS = Duration.ofSeconds(10).toNanos();

  private record Snapshot(long atNs, long prepared) {}

  private final String name;
  private final StatusLine line;
  private Snapshot lastPrinted = new Snapshot(System.nanoTime(), 0);
  private int lastPrintedConsumers = -1;

  ProgressDisplay(String name, StatusLine line) {
    this.name = name;
    this.line = line;
  }

  void show(Frame.Status status) {
    if (line.show(() -> describe(status, true))) {
      return;
    }
    Snapshot now = new Snapshot(System.nanoTime(), status.prepared());
    if (status.consumers().size() != lastPrintedConsumers) {
      lastPrintedConsumers = status.consumers().size();
      lastPrinted = now;
      line.println(describeBriefly(status));
    } else if (now.prepared() > lastPrinted.prepared()
        && now.atNs() - lastPrinted.atNs() >= PLAIN_INTERVAL_NS) {
      lastPrinted = now;
      line.println(describe(status, false));
    }
  }

  private String describeBriefly(Frame.Status status) {
    int consumers = status.consumers().size();
    return "%s: %s, %s prepared%s"
        .formatted(
            name,
            consumers == 0 ? "waiting for a consumer" : Units.count(consumers, "consumer"),
            Units.count(status.prepared(), "sample"),
            skipped(status));
  }

  private static String skipped(Frame.Status status) {
    return status.skipped() == 0 ? "" : ", " + Units.count(status.skipped()) + " skipped";
  }

  private String describe(Frame.Status status, boolean withBar) {
    if (status.consumers().isEmpty()) {
      return describeBriefly(status);
    }
    Frame.ConsumerStatus furthest =
        status.consumers().stream()
            .max(
                Comparator.comparingInt(Frame.ConsumerStatus::epochs)
                    .thenComparingLong(Frame.ConsumerStatus::samples))
            .orElseThrow();
    double done = Frame.Figure.of(furthest.figures(), "epoch_progress");
    return "%s: epoch %d %s%d%%, %s samples/s, %s%s"
        .formatted(
            name,
            furthest.epochs() + 1,
            withBar ? Terminal.bar(done, BAR_WIDTH) + " " : "at ",
            (int) (100 * done),
            Units.count(Math.round(Frame.Figure.of(status.figures(), "samples_per_second"))),
            Units.count(status.consumers().size(), "consumer"),
            skipped(status));
  }
}
