package io.batchbus.cli;

import io.batchbus.protocol.Frame;
import io.batchbus.text.Units;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Comparator;
import java.util.Deque;

/** Shows how a stream is doing: one live line on a terminal, and plain lines anywhere else. */
final class ProgressDisplay {
  private static final String ERASE_LINE = "\r\033[K";
  private static final String NO_WRAP = "\033[?7l";
  private static final String WRAP = "\033[?7h";
  private static final int BAR_WIDTH = 20;
  private static final long RATE_WINDOW_NS = Duration.ofSeconds(3).toNanos();
  private static final long PLAIN_INTERVAL_NS = Duration.ofSeconds(10).toNanos();

  private record Reading(long atNs, long prepared) {}

  private final String name;
  private final boolean isTerminal = outputIsTerminal();
  private final Deque<Reading> readings = new ArrayDeque<>();
  private boolean lineIsLive;
  private Reading lastPrinted = new Reading(System.nanoTime(), 0);
  private int lastPrintedConsumers = -1;

  ProgressDisplay(String name) {
    this.name = name;
  }

  void say(String line) {
    clear();
    System.out.println(line);
  }

  void warn(String line) {
    clear();
    System.err.println("warning: " + line);
  }

  void clear() {
    if (lineIsLive) {
      System.out.print(ERASE_LINE);
      System.out.flush();
      lineIsLive = false;
    }
  }

  void show(Frame.Status status) {
    Reading now = new Reading(System.nanoTime(), status.prepared());
    readings.add(now);
    while (now.atNs() - readings.element().atNs() > RATE_WINDOW_NS) {
      readings.remove();
    }
    if (isTerminal && isInForeground()) {
      System.out.print(ERASE_LINE + NO_WRAP + describe(status, true) + WRAP);
      System.out.flush();
      lineIsLive = true;
      return;
    }
    lineIsLive = false;
    if (status.consumers().size() != lastPrintedConsumers) {
      lastPrintedConsumers = status.consumers().size();
      lastPrinted = now;
      say(attendance(status));
    } else if (now.prepared() > lastPrinted.prepared()
        && now.atNs() - lastPrinted.atNs() >= PLAIN_INTERVAL_NS) {
      lastPrinted = now;
      say(describe(status, false));
    }
  }

  private String attendance(Frame.Status status) {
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
      return attendance(status);
    }
    Frame.ConsumerStatus leader =
        status.consumers().stream()
            .max(
                Comparator.comparingInt(Frame.ConsumerStatus::epochs)
                    .thenComparingLong(Frame.ConsumerStatus::samples))
            .orElseThrow();
    double done =
        Math.min(
            1,
            (double) leader.samples()
                / (double) Math.max(1, status.samples().orElseThrow() - status.skipped()));
    int filled = (int) (done * BAR_WIDTH);
    return "%s: epoch %d %s%d%%, %s samples/s, %s%s"
        .formatted(
            name,
            leader.epochs() + 1,
            withBar ? "[" + "#".repeat(filled) + "-".repeat(BAR_WIDTH - filled) + "] " : "at ",
            (int) (100 * done),
            Units.count(rate()),
            Units.count(status.consumers().size(), "consumer"),
            skipped(status));
  }

  private long rate() {
    Reading first = readings.getFirst();
    Reading last = readings.getLast();
    return Math.round(
        1e9
            * (double) (last.prepared() - first.prepared())
            / (double) Math.max(1, last.atNs() - first.atNs()));
  }

  /** {@code System.console()} would also need the input to be a terminal. */
  private static boolean outputIsTerminal() {
    try {
      String output = Files.readSymbolicLink(Path.of("/proc/self/fd/1")).toString();
      return output.matches("/dev/(pts/|tty|console).*") && !"dumb".equals(System.getenv("TERM"));
    } catch (IOException e) {
      return false;
    }
  }

  /** A job in the background must not draw over the shell's prompt. */
  private static boolean isInForeground() {
    try {
      String stat = Files.readString(Path.of("/proc/self/stat"));
      String[] fields = stat.substring(stat.lastIndexOf(')') + 2).split(" ", -1);
      String group = fields[2];
      String terminalsGroup = fields[5];
      return terminalsGroup.equals(group) || terminalsGroup.equals("-1");
    } catch (IOException e) {
      return false;
    }
  }
}
