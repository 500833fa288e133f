package io.batchbus.cli.serve;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.StreamNames;
import io.batchbus.pipeline.source.CatalogSource;
import io.batchbus.pipeline.spec.StreamSpec;
import io.batchbus.protocol.NameReservation;
import io.batchbus.protocol.StreamControl;
import io.batchbus.source.Field;
import io.batchbus.text.Printable;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;

/** {@code batchbus serve}: one stream in the foreground. */
@Command(
    name = "serve",
    description = "Serve a folder, shards or a table as a stream, until it is stopped.")
public final class ServeCommand implements Runnable {
  private static final Duration OWNER_TIMEOUT = Duration.ofSeconds(30);

  @Mixin private final ServeOptions options = new ServeOptions();

  @Mixin private final InputWatcher input = new InputWatcher();

  @Override
  public void run() {
    StreamSpec spec = options.check();
    input.start();
    switch (StreamNames.claim(options.name(), spec, OWNER_TIMEOUT)) {
      case StreamNames.Reserved(NameReservation reservation) ->
          ForegroundStream.serve(reservation, spec, source -> announce(reservation.name(), source));
      case StreamNames.Taken taken -> report(taken.name(), taken.owner());
    }
  }

  private static void report(String name, StreamControl.Comparison owner) {
    if (!owner.differences().isEmpty()) {
      throw new BatchbusException(
          ("stream \"%s\" is already running (pid %d) with other settings: %s. Choose another"
                  + " --name, or run: batchbus stop %1$s")
              .formatted(
                  name,
                  owner.pid(),
                  owner.differences().stream()
                      .map(
                          each ->
                              "%s is %s, not %s".formatted(each.name(), each.there(), each.here()))
                      .collect(Collectors.joining("; "))));
    }
    System.out.printf(
        "stream \"%s\" is already running with these settings (pid %d)%n", name, owner.pid());
  }

  private List<String> announce(String name, CatalogSource source) {
    List<String> lines = new ArrayList<>(List.of(options.announcement(name, source)));
    lines.add(
        "read it with batchbus.Consumer(\"%s\", batch_size=64)%s"
            .formatted(
                name,
                options
                    .data
                    .spec()
                    .options()
                    .part()
                    .map(part -> " in the ranks " + part)
                    .orElse("")));
    List<String> fields = source.fields().stream().map(Field::name).toList();
    if (!fields.equals(List.of("image", "label", "index", "path"))) {
      lines.add("its fields are: " + Printable.of(String.join(", ", fields)));
    }
    return lines;
  }
}
