package io.batchbus.cli.monitor;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import io.batchbus.BatchbusException;
import io.batchbus.pipeline.spec.OptionErrors;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.StreamControl;
import io.batchbus.text.Printable;
import java.io.IOException;
import java.math.BigDecimal;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;

/** {@code batchbus metrics}: the streams' figures in Prometheus's text format. */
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
      Page page = new Page();
      RunningStreams.describe(_ -> {}).forEach(page::addStream);
      byte[] body = String.join("", page.metrics.values()).getBytes(StandardCharsets.UTF_8);
      exchange.getResponseHeaders().set("Content-Type", "text/plain; version=0.0.4; charset=utf-8");
      exchange.sendResponseHeaders(200, body.length);
      exchange.getResponseBody().write(body);
    }
  }

  /** The text of one answer, in which the lines of each metric stay together. */
  private static final class Page {
    private final Map<String, StringBuilder> metrics = new TreeMap<>();

    void addStream(String name, StreamControl.Report report) {
      Frame.Status status = report.status();
      String stream = "stream=" + quoted(name);
      status.figures().forEach(figure -> add("stream", figure.name(), figure.value(), stream));
      status.samples().ifPresent(count -> add("stream", "samples", (double) count, stream));
      add("stream", "prepared", (double) status.prepared(), stream);
      add("stream", "skipped", (double) status.skipped(), stream);
      add("stream", "memory_bytes", (double) status.poolBytes(), stream);
      for (Frame.Counter each : status.counters()) {
        add("stream", "counter", (double) each.value(), stream + ",name=" + quoted(each.name()));
      }
      String kind = status.bottleneck().replaceFirst(":.*", "");
      add("stream", "bottleneck", 1, stream + ",kind=" + quoted(kind));
      Map<Integer, Integer> seen = new HashMap<>();
      for (Frame.ConsumerStatus job : status.consumers()) {
        int number = seen.merge(job.pid(), 1, Integer::sum);
        String labels =
            "%s,pid=\"%d\",number=\"%d\",client=%s"
                .formatted(stream, job.pid(), number, quoted(job.client()));
        job.figures().forEach(figure -> add("consumer", figure.name(), figure.value(), labels));
        add("consumer", "epochs_completed", job.epochs(), labels);
      }
    }

    private void add(String owner, String figure, double value, String labels) {
      boolean isTotal = TOTALS.contains(figure);
      String name = "batchbus_%s_%s%s".formatted(owner, figure, isTotal ? "_total" : "");
      String header = "# TYPE %s %s\n".formatted(name, isTotal ? "counter" : "gauge");
      metrics
          .computeIfAbsent(name, _ -> new StringBuilder(header))
          .append("%s{%s} %s\n".formatted(name, labels, BigDecimal.valueOf(value).toPlainString()));
    }
  }

  private static String quoted(String text) {
    return '"' + Printable.of(text).replace("\\", "\\\\").replace("\"", "\\\"") + '"';
  }
}
