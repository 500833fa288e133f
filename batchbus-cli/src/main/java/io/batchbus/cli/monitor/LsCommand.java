package io.batchbus.cli.monitor;

import io.batchbus.cli.output.Json;
import io.batchbus.cli.output.Table;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.StreamControl;
import io.batchbus.text.Units;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Collectors;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;

@Command(name = "ls", description = "List the running streams.")
public final class LsCommand implements Runnable {

  @Option(
      names = "--json",
      description = "Print a JSON list, with each stream's settings and consumers.")
  private boolean json;

  @Override
  public void run() {
    List<String> warnings = new ArrayList<>();
    Map<String, StreamControl.Report> streams = RunningStreams.describe(warnings::add);
    warnings.forEach(warning -> System.err.println("warning: " + warning));
    if (json) {
      System.out.println(
          Json.write(
              streams.entrySet().stream().map(s -> asJson(s.getKey(), s.getValue())).toList()));
    } else if (streams.isEmpty() && warnings.isEmpty()) {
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
    return with(
        status.figures(),
        Json.object(
            "name",
            name,
            "pid",
            report.pid(),
            "samples",
            status.samples(),
            "prepared",
            status.prepared(),
            "skipped",
            status.skipped(),
            "memory_bytes",
            status.poolBytes(),
            "counters",
            status.counters().stream()
                .collect(
                    Collectors.toMap(
                        Frame.Counter::name, Frame.Counter::value, Long::sum, TreeMap::new)),
            "settings",
            report.settings(),
            "consumers",
            status.consumers().stream().map(LsCommand::asJson).toList(),
            "bottleneck",
            status.bottleneck()));
  }

  private static Object with(List<Frame.Figure> figures, Map<Object, Object> object) {
    figures.forEach(figure -> object.put(figure.name(), figure.value()));
    return object;
  }

  private static Object asJson(Frame.ConsumerStatus consumer) {
    return with(
        consumer.figures(),
        Json.object(
            "pid",
            consumer.pid(),
            "client",
            consumer.client(),
            "batch_size",
            consumer.batchSize(),
            "state",
            consumer.state(),
            "epochs_completed",
            consumer.epochs(),
            "samples_this_epoch",
            consumer.samples()));
  }
}
