package io.batchbus.pipeline.spec;

import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** A host and a port, as the user typed them. */
public record Address(String host, int port) {
  private static final Pattern FORM = Pattern.compile("(\\[[0-9a-fA-F:.]+]|[\\w.-]+):(\\d{1,5})");
  private static final int MAX_PORT = 65_535;

  public static Optional<Address> parse(String text) {
    Matcher parts = FORM.matcher(text.strip());
    int port = parts.matches() ? Integer.parseInt(parts.group(2)) : 0;
    return port < 1 || port > MAX_PORT
        ? Optional.empty()
        : Optional.of(new Address(parts.group(1), port));
  }

  @Override
  public String toString() {
    return host + ":" + port;
  }
}
