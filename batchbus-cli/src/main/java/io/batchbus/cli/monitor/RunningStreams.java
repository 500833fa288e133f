package io.batchbus.cli.monitor;

import io.batchbus.BatchbusException;
import io.batchbus.protocol.StreamControl;
import io.batchbus.protocol.StreamDirectory;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.function.Consumer;

/** The user's running streams, as they describe themselves. */
final class RunningStreams {
  private static final Duration TIMEOUT = Duration.ofSeconds(3);

  private RunningStreams() {}

  /** Warns of one that is frozen, is still listing its source, or has just ended. */
  static Map<String, StreamControl.Report> describe(Consumer<String> warn) {
    StreamDirectory directory = StreamDirectory.ofUser();
    Map<String, StreamControl.Report> streams = new LinkedHashMap<>();
    for (String name : directory.running()) {
      try {
        streams.put(name, new StreamControl(directory, TIMEOUT).describe(name));
      } catch (BatchbusException e) {
        warn.accept(String.valueOf(e.getMessage()));
      }
    }
    return streams;
  }
}
