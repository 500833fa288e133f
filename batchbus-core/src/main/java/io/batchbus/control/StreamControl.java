package io.batchbus.control;

import io.batchbus.BatchbusException;
import io.batchbus.StreamClosedException;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.ServerLink;
import io.batchbus.protocol.StreamDirectory;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.Map;

/** Inspects and stops running streams, without becoming their consumer. */
public final class StreamControl {
  /** What a stream's server said of itself. */
  public record Report(int pid, Frame.Status status) {
    public Map<String, String> settings() {
      Map<String, String> settings = new LinkedHashMap<>();
      status.settings().forEach(setting -> settings.put(setting.name(), setting.value()));
      return settings;
    }
  }

  private final StreamDirectory directory;
  private final Duration timeout;

  public StreamControl(StreamDirectory directory, Duration timeout) {
    this.directory = directory;
    this.timeout = timeout;
  }

  /** Refuses to wait for a server that is still listing its source. */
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

  public Report describeOnceListed(String name) {
    try (ServerLink link = call(name, new Frame.Describe())) {
      return new Report(link.serverPid(), link.answer(Frame.Status.class));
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

  private ServerLink call(String name, Frame.Request request) {
    return new ServerLink(
        name,
        directory.connect(name).orElseThrow(() -> directory.notFound(name, "Check the name")),
        timeout,
        request);
  }
}
