package io.batchbus.pipeline.storage;

import io.batchbus.protocol.Frame.Difference;
import io.batchbus.text.Printable;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;

/**
 * The variables that decide which server an {@code hf://} or {@code s3://} name means. A job sends
 * its own to a running stream, as lines of {@code NAME=value}. Python's finder has the same list.
 */
public final class Endpoints {
  private static final String HUB = "https://huggingface.co";
  private static final List<String> VARIABLES =
      List.of(
          "HF_ENDPOINT",
          "AWS_ENDPOINT_URL",
          "AWS_ENDPOINT_URL_S3",
          "AWS_PROFILE",
          "AWS_DEFAULT_PROFILE",
          "AWS_CONFIG_FILE");

  private Endpoints() {}

  /** Returns the Hub's address, without a slash at its end. */
  static String hub() {
    String given = valueOf("HF_ENDPOINT", System.getenv());
    return given.isEmpty() ? HUB : given;
  }

  /** Returns the name of a source's cache, which differs between Hubs. */
  public static String cacheName(String source) {
    return source.matches("(?is)(.*::)?hf://.*") ? Digest.of(List.of(hub())) + source : source;
  }

  public static String ofThisProcess() {
    return VARIABLES.stream()
        .map(name -> name + "=" + valueOf(name, System.getenv()))
        .collect(Collectors.joining("\n"));
  }

  /** Returns how a caller's variables differ from this process's. */
  public static List<Difference> differencesFrom(String lines) {
    Map<String, String> caller =
        lines
            .lines()
            .map(line -> line.split("=", 2))
            .filter(pair -> pair.length == 2)
            .collect(Collectors.toMap(pair -> pair[0], pair -> pair[1], (first, _) -> first));
    return VARIABLES.stream()
        .filter(name -> !valueOf(name, System.getenv()).equals(valueOf(name, caller)))
        .map(name -> new Difference(name, shown(name, System.getenv()), shown(name, caller)))
        .toList();
  }

  private static String valueOf(String name, Map<String, String> variables) {
    return variables.getOrDefault(name, "").strip().replaceFirst("/+$", "");
  }

  private static String shown(String name, Map<String, String> variables) {
    String value = valueOf(name, variables);
    return value.isEmpty() ? "not set" : Printable.of(Blob.shown(value));
  }
}
