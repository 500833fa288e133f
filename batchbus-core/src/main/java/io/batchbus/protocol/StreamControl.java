package io.batchbus.protocol;

import io.batchbus.BatchbusException;
import io.batchbus.StreamClosedException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/** Inspects and stops running streams, without becoming their consumer. */
public final class StreamControl {
  /** A stream's status, and the pid of its server. */
  public record Report(int pid, Frame.Status status) {
    public Map<String, String> settings() {
      Map<String, String> settings = new LinkedHashMap<>();
      status.settings().forEach(setting -> settings.put(setting.name(), setting.value()));
      return settings;
    }

    public Map<String, Long> counters() {
      Map<String, Long> counters = new TreeMap<>();
      status
          .counters()
          .forEach(counter -> counters.merge(counter.name(), counter.value(), Long::sum));
      return counters;
    }
  }

  /** How a stream differs from a spec, if it does. */
  public record Comparison(int pid, List<Frame.Difference> differences, String added) {}

  private static final int SPEC_BYTES_PER_FRAME = 1 << 19;

  private final StreamDirectory directory;
  private final Duration timeout;

  public StreamControl(StreamDirectory directory, Duration timeout) {
    this.directory = directory;
    this.timeout = timeout;
  }

  /** Returns a stream's status. Throws if its server is still listing its source. */
  public Report describe(String name) {
    try (ServerLink link = call(name, new Frame.Describe())) {
      if (link.receive() instanceof Frame.Status status) {
        return new Report(link.serverPid(), status);
      }
      throw stillListing(name, link);
    }
  }

  private static BatchbusException stillListing(String name, ServerLink link) {
    return new BatchbusException(
        "stream \"%s\" is still listing its source. To end it, run: kill %d"
            .formatted(name, link.serverPid()));
  }

  /** Asks whether a stream serves the spec with that JSON. It waits for one that is listing. */
  public Comparison compare(String name, byte[] spec, boolean adds) {
    int last = (spec.length - 1) / SPEC_BYTES_PER_FRAME * SPEC_BYTES_PER_FRAME;
    List<Frame.Request> parts = new ArrayList<>();
    for (int at = 0; at <= last; at += SPEC_BYTES_PER_FRAME) {
      int bytes = Math.min(SPEC_BYTES_PER_FRAME, spec.length - at);
      parts.add(new Frame.Compare(at == last, adds, ByteBuffer.wrap(spec, at, bytes)));
    }
    try (ServerLink link = call(name, parts.toArray(Frame.Request[]::new))) {
      Frame.Compared answer = link.answer(Frame.Compared.class);
      return new Comparison(link.serverPid(), answer.differences(), answer.added());
    }
  }

  /** Returns the server's pid, once the name is free again. */
  public int stop(String name) {
    try (ServerLink link = call(name, new Frame.Stop())) {
      try {
        link.receive();
        throw stillListing(name, link);
      } catch (StreamClosedException e) {
        return link.serverPid();
      }
    }
  }

  private ServerLink call(String name, Frame.Request... requests) {
    return new ServerLink(
        name,
        directory.connect(name).orElseThrow(() -> directory.notFound(name, "Check the name")),
        timeout,
        requests);
  }
}
