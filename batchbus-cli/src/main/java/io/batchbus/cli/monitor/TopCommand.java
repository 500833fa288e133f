package io.batchbus.cli.monitor;

import io.batchbus.cli.output.Table;
import io.batchbus.cli.output.Terminal;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.StreamControl;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.locks.LockSupport;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;

/** {@code batchbus top}: a live view of the streams' figures. */
@Command(name = "top", description = "Watch the streams and their jobs, and see what limits them.")
public final class TopCommand implements Runnable {
  private static final Duration REFRESH = Duration.ofSeconds(1);
  private static final int BAR_WIDTH = 10;
  private static final int TEXT_WIDTH = 80;

  @Option(names = "--once", description = "Print the figures once, as it does without a terminal.")
  private boolean once;

  private boolean hasEnded;

  @Override
  public void run() {
    if (once || !Terminal.isDrawable()) {
      screen().forEach(System.out::println);
      return;
    }
    Runtime.getRuntime().addShutdownHook(new Thread(this::leave));
    System.out.print("\033[?1049h"); // Switches to the alternate screen.
    try {
      while (true) {
        draw(screen());
        LockSupport.parkNanos(REFRESH.toNanos());
      }
    } finally {
      leave(); // An error must be printed on the normal screen.
    }
  }

  /**
   * Moves the cursor down instead of printing newlines, so that the first lines never scroll away.
   */
  private synchronized void draw(List<String> lines) {
    if (!hasEnded && Terminal.isDrawable()) {
      System.out.print(
          Stream.concat(lines.stream(), Stream.of("", "Ctrl-C ends this."))
              .map(Terminal::live)
              .collect(Collectors.joining("\033[B", "\033[H", "\033[J")));
      System.out.flush();
    }
  }

  private synchronized void leave() {
    if (!hasEnded) {
      hasEnded = true;
      System.out.print("\033[?1049l");
      System.out.flush();
    }
  }

  private static List<String> screen() {
    List<String> lines = new ArrayList<>();
    RunningStreams.describe(warning -> lines.add("warning: " + warning))
        .forEach(
            (name, report) -> {
              if (!lines.isEmpty()) {
                lines.add("");
              }
              lines.addAll(of(name, report));
            });
    return lines.isEmpty()
        ? List.of("no stream is running. Start one with: batchbus serve DIR --name NAME")
        : lines;
  }

  private static List<String> of(String name, StreamControl.Report report) {
    Frame.Status status = report.status();
    List<Frame.Figure> own = status.figures();
    List<String> lines = new ArrayList<>();
    lines.add(
        Printable.of(
            "%s (pid %d): %s"
                .formatted(name, report.pid(), report.settings().getOrDefault("source", ""))));
    new Table()
        .row("PREPARED/S", "CORES", "BATCHES", "OTHER MEMORY", "CACHE HITS", "SKIPPED")
        .row(
            shown(own, "samples_per_second"),
            shown(own, "cpu_cores"),
            Units.bytes(status.poolBytes()),
            shown(own, "private_bytes"),
            shown(own, "cache_hit_share"),
            Units.count(status.skipped()))
        .lines()
        .forEach(line -> lines.add("  " + line));
    long others = report.counters().getOrDefault("recipes", 1L) - 1;
    if (others > 0) {
      long shared = report.counters().getOrDefault("shared_samples", 0L);
      lines.add(
          "  Shares its server with %s: %d%% of its samples were decoded for several."
              .formatted(
                  Units.count(others, "other recipe"),
                  Math.min(100, 100 * shared / Math.max(1, status.prepared()))));
    }
    long taken = report.counters().getOrDefault("python_shared", 0L);
    if (taken > 0) {
      lines.add(
          "  Took %s of Python steps from other recipes.".formatted(Units.count(taken, "result")));
    }
    if (!status.consumers().isEmpty()) {
      boolean hasGpu =
          status.consumers().stream().anyMatch(each -> !shown(each.figures(), "gpu").equals("-"));
      Table table =
          new Table()
              .row(
                  "JOB",
                  "EPOCH",
                  "",
                  "SAMPLES/S",
                  "WAITING",
                  "CORES",
                  "MEMORY",
                  hasGpu ? "GPU" : "");
      status.consumers().forEach(each -> addRow(table, each));
      lines.add("");
      table.lines().forEach(line -> lines.add("  " + line));
    }
    lines.add("");
    Matcher words =
        Pattern.compile("\\S.{0,%d}(?= |$)".formatted(TEXT_WIDTH - 4))
            .matcher(
                status.bottleneck().startsWith("none")
                    ? "No job has been reading."
                    : "Limited by " + Printable.of(status.bottleneck()) + ".");
    words.results().forEach(line -> lines.add("  " + line.group()));
    return lines;
  }

  private static void addRow(Table table, Frame.ConsumerStatus job) {
    List<Frame.Figure> own = job.figures();
    double done = Frame.Figure.of(own, "epoch_progress");
    String place =
        !job.state().equals("reading")
            ? job.state()
            : Double.isNaN(done)
                ? Units.count(job.samples())
                : Terminal.bar(done, BAR_WIDTH) + " " + Math.round(100 * done) + "%";
    String gpu =
        shown(own, "gpu").equals("-")
            ? ""
            : "%s: %s, %s"
                .formatted(
                    shown(own, "gpu"),
                    shown(own, "gpu_busy_share"),
                    shown(own, "gpu_memory_bytes"));
    table.row(
        job.pid(),
        job.epochs() + 1,
        place,
        shown(own, "samples_per_second"),
        shown(own, "waiting_share"),
        shown(own, "cpu_cores"),
        shown(own, "private_bytes"),
        gpu);
  }

  /** The end of a figure's name tells its unit. */
  private static String shown(List<Frame.Figure> figures, String name) {
    double value = Frame.Figure.of(figures, name);
    return Double.isNaN(value)
        ? "-"
        : switch (name.substring(name.lastIndexOf('_') + 1)) {
          case "bytes" -> Units.bytes((long) value);
          case "share" -> Math.round(100 * value) + "%";
          case "cores" -> String.format(Locale.ROOT, "%.2f", value);
          default -> Units.count(Math.round(value));
        };
  }
}
