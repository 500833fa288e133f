package io.batchbus.cli;

import io.batchbus.BatchbusException;
import io.batchbus.control.StreamControl;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.StreamDirectory;
import io.batchbus.text.Units;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Collectors;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;

@Command(name = "ls", description = "List the running streams.")
final class LsCommand implements Runnable {
  private static final Duration TIMEOUT = Duration.ofSeconds(3);

  @Option(
      names = "--json",
      description = "Print a JSON list, with each stream's settings and consumers.")
  private boolean json;

  @Override
  public void run() {
    StreamDirectory directory = StreamDirectory.ofUser();
    Map<String, StreamControl.Report> streams = new LinkedHashMap<>();
    List<String> names = directory.running();
    for (String name : names) {
      try {
        streams.put(name, new StreamControl(directory, TIMEOUT).describe(name));
      } catch (BatchbusException e) {
        System.err.println("warning: " + e.getMessage()); // It is frozen, or ended just now.
      }
    }
    if (json) {
      System.out.println(
          Json.write(
              streams.entrySet().stream().map(s -> asJson(s.getKey(), s.getValue())).toList()));
    } else if (names.isEmpty()) {
      System.out.println("no stream is running. Start one with: batchbus serve DIR --name NAME");
    } else if (!streams.isEmpty()) {
      printTable(streams);
    }
  }

  private static void printTable(Map<String, StreamControl.Report> streams) {
    Table table =
        new Table()
            .row(
                "NAME",
                "PID",
                "SAMPLES",
                "PREPARED",
                "SKIPPED",
                "CONSUMERS",
                "MEMORY",
                "RECIPE",
                "SOURCE");
    streams.forEach(
        (name, report) -> {
          Frame.Status status = report.status();
          table.row(
              name,
              report.pid(),
              status.samples().isPresent() ? Units.count(status.samples().getAsLong()) : "?",
              Units.count(status.prepared()),
              Units.count(status.skipped()),
              status.consumers().size(),
              Units.bytes(status.poolBytes()),
              report.settings().getOrDefault("recipe", ""),
              report.settings().getOrDefault("source", ""));
        });
    table.print();
  }

  private static Object asJson(String name, StreamControl.Report report) {
    Frame.Status status = report.status();
    return Json.object(
        "name", name,
        "pid", report.pid(),
        "samples", status.samples(),
        "prepared", status.prepared(),
        "skipped", status.skipped(),
        "memory_bytes", status.poolBytes(),
        "counters",
            status.counters().stream()
                .collect(
                    Collectors.toMap(
                        Frame.Counter::name, Frame.Counter::value, Long::sum, TreeMap::new)),
        "settings", report.settings(),
        "consumers", status.consumers().stream().map(LsCommand::asJson).toList());
  }

  private static Object asJson(Frame.ConsumerStatus consumer) {
    return Json.object(
        "pid", consumer.pid(),
        "client", consumer.client(),
        "batch_size", consumer.batchSize(),
        "state", consumer.state(),
        "epochs_completed", consumer.epochs(),
        "samples_this_epoch", consumer.samples());
  }
}
