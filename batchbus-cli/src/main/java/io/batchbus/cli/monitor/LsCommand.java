package io.batchbus.cli.monitor;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.StreamWriteFeature;
import com.fasterxml.jackson.core.json.JsonWriteFeature;
import com.fasterxml.jackson.core.util.DefaultPrettyPrinter;
import com.fasterxml.jackson.core.util.Separators;
import com.fasterxml.jackson.core.util.Separators.Spacing;
import io.batchbus.cli.output.Table;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.StreamControl;
import io.batchbus.text.Units;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.math.BigDecimal;
import java.math.RoundingMode;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;

/** {@code batchbus ls}: a table or JSON of the running streams. */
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
      printJson(streams);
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

  private static void printJson(Map<String, StreamControl.Report> streams) {
    Separators spaces =
        Separators.createDefaultInstance()
            .withObjectFieldValueSpacing(Spacing.AFTER)
            .withObjectEntrySpacing(Spacing.AFTER)
            .withArrayValueSpacing(Spacing.AFTER)
            .withObjectEmptySeparator("")
            .withArrayEmptySeparator("");
    JsonFactory factory =
        JsonFactory.builder()
            .enable(JsonWriteFeature.ESCAPE_NON_ASCII)
            .disable(JsonWriteFeature.WRITE_HEX_UPPER_CASE)
            .enable(StreamWriteFeature.WRITE_BIGDECIMAL_AS_PLAIN)
            .build();
    try {
      JsonGenerator out = factory.createGenerator(System.out);
      out.setPrettyPrinter(
          new DefaultPrettyPrinter(spaces).withObjectIndenter(null).withArrayIndenter(null));
      out.writeStartArray();
      for (Map.Entry<String, StreamControl.Report> stream : streams.entrySet()) {
        write(out, stream.getKey(), stream.getValue());
      }
      out.writeEndArray();
      out.writeRaw('\n');
      out.flush();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static void write(JsonGenerator out, String name, StreamControl.Report report)
      throws IOException {
    Frame.Status status = report.status();
    out.writeStartObject();
    out.writeStringField("name", name);
    out.writeNumberField("pid", report.pid());
    out.writeObjectField(
        "samples", status.samples().isPresent() ? status.samples().getAsLong() : null);
    out.writeNumberField("prepared", status.prepared());
    out.writeNumberField("skipped", status.skipped());
    out.writeNumberField("memory_bytes", status.poolBytes());
    write(out, "counters", report.counters());
    write(out, "settings", report.settings());
    out.writeArrayFieldStart("consumers");
    for (Frame.ConsumerStatus consumer : status.consumers()) {
      out.writeStartObject();
      out.writeNumberField("pid", consumer.pid());
      out.writeStringField("client", consumer.client());
      out.writeNumberField("batch_size", consumer.batchSize());
      out.writeStringField("state", consumer.state());
      out.writeNumberField("epochs_completed", consumer.epochs());
      out.writeNumberField("samples_this_epoch", consumer.samples());
      endWith(out, consumer.figures());
    }
    out.writeEndArray();
    out.writeStringField("bottleneck", status.bottleneck());
    endWith(out, status.figures());
  }

  private static void write(JsonGenerator out, String name, Map<String, ?> entries)
      throws IOException {
    out.writeObjectFieldStart(name);
    for (Map.Entry<String, ?> entry : entries.entrySet()) {
      out.writeObjectField(entry.getKey(), entry.getValue());
    }
    out.writeEndObject();
  }

  private static void endWith(JsonGenerator out, List<Frame.Figure> figures) throws IOException {
    for (Frame.Figure figure : figures) {
      BigDecimal rounded = BigDecimal.valueOf(figure.value()).setScale(4, RoundingMode.HALF_EVEN);
      out.writeNumberField(figure.name(), rounded.stripTrailingZeros());
    }
    out.writeEndObject();
  }
}
