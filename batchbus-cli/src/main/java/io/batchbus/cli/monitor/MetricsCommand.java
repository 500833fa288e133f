package io.batchbus.cli.monitor;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import io.batchbus.BatchbusException;
import io.batchbus.pipeline.spec.OptionErrors;
import io.batchbus.protocol.Frame;
import io.batchbus.text.Printable;
import java.io.IOException;
import java.math.BigDecimal;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;

@Command(
    name = "metrics",
    description = "Offer the figures of all your streams to Prometheus, on loopback.")
public final class MetricsCommand implements Runnable {
  private static final int MAX_PORT = 65_535;
  private static final int MAX_CONCURRENT = 4;
  private static final Set<String> TOTALS =
      Set.of(
          "cpu_seconds",
          "waiting_seconds",
          "samples_taken",
          "prepared",
          "skipped",
          "epochs_completed");

  @Option(
      names = "--port",
      paramLabel = "PORT",
      description = "Default: 9464. 0 takes a free one. Every user of this machine can read it.")
  private int port = 9464;

  @Override
  public void run() {
    OptionErrors errors = new OptionErrors();
    errors.range("--port", port == 0 ? null : port, MAX_PORT);
    errors.throwIfAny();
    System.setProperty("sun.net.httpserver.maxReqTime", "10");
    try {
      HttpServer server =
          HttpServer.create(
              new InetSocketAddress(InetAddress.getLoopbackAddress(), port),
              0,
              "/metrics",
              MetricsCommand::answer);
      server.setExecutor(Executors.newFixedThreadPool(MAX_CONCURRENT));
      server.start();
      System.out.printf("serving http://localhost:%d/metrics%n", server.getAddress().getPort());
    } catch (IOException e) {
      throw new BatchbusException(
          "cannot listen on port %d: %s. Choose another --port".formatted(port, e.getMessage()), e);
    }
    while (true) {
      LockSupport.park();
    }
  }

  private static void answer(HttpExchange exchange) throws IOException {
    try (exchange) {
      byte[] body = page().getBytes(StandardCharsets.UTF_8);
      exchange.getResponseHeaders().set("Content-Type", "text/plain; version=0.0.4; charset=utf-8");
      exchange.sendResponseHeaders(200, body.length);
      exchange.getResponseBody().write(body);
    }
  }

  private static String page() {
    Map<String, StringBuilder> families = new TreeMap<>();
    RunningStreams.describe(_ -> {})
        .forEach(
            (name, report) -> {
              Frame.Status status = report.status();
              String stream = "stream=" + quoted(name);
              List<Frame.Figure> own = new ArrayList<>(status.figures());
              status
                  .samples()
                  .ifPresent(count -> own.add(new Frame.Figure("samples", (double) count)));
              Map.of(
                      "prepared",
                      status.prepared(),
                      "skipped",
                      status.skipped(),
                      "memory_bytes",
                      status.poolBytes())
                  .forEach((figure, value) -> own.add(new Frame.Figure(figure, (double) value)));
              own.forEach(figure -> add(families, "stream", figure, stream));
              status
                  .counters()
                  .forEach(
                      counter ->
                          add(
                              families,
                              "stream",
                              new Frame.Figure("counter", (double) counter.value()),
                              stream + ",name=" + quoted(counter.name())));
              add(
                  families,
                  "stream",
                  new Frame.Figure("bottleneck", 1),
                  stream + ",kind=" + quoted(status.bottleneck().replaceFirst(":.*", "")));
              Map<Integer, Integer> seen = new HashMap<>();
              for (Frame.ConsumerStatus job : status.consumers()) {
                String labels =
                    "%s,pid=\"%d\",number=\"%d\",client=%s"
                        .formatted(
                            stream,
                            job.pid(),
                            seen.merge(job.pid(), 1, Integer::sum),
                            quoted(job.client()));
                job.figures().forEach(figure -> add(families, "consumer", figure, labels));
                add(
                    families,
                    "consumer",
                    new Frame.Figure("epochs_completed", job.epochs()),
                    labels);
              }
            });
    return String.join("", families.values());
  }

  private static void add(
      Map<String, StringBuilder> families, String owner, Frame.Figure figure, String labels) {
    boolean isTotal = TOTALS.contains(figure.name());
    String name = "batchbus_%s_%s%s".formatted(owner, figure.name(), isTotal ? "_total" : "");
    families
        .computeIfAbsent(
            name,
            _ -> new StringBuilder("# TYPE %s %s\n".formatted(name, isTotal ? "counter" : "gauge")))
        .append(
            "%s{%s} %s\n"
                .formatted(name, labels, BigDecimal.valueOf(figure.value()).toPlainString()));
  }

  private static String quoted(String text) {
    return '"' + Printable.of(text).replace("\\", "\\\\").replace("\"", "\\\"") + '"';
  }
}
