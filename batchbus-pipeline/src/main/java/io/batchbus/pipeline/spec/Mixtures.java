package io.batchbus.pipeline.spec;

import io.batchbus.pipeline.storage.Patterns;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** A mixture's sources travel as one source, with {@link Option#MIXTURE} to tell them apart. */
public final class Mixtures {
  static final int MAX_SOURCES = 1024;

  private Mixtures() {}

  /** Returns the one source, and puts its option among those given. */
  public static String join(List<String> sources, Map<Option, String> given) {
    given.put(
        Option.MIXTURE,
        sources.stream()
            .map(each -> String.valueOf(Patterns.parts(each).size()))
            .collect(Collectors.joining(",")));
    return String.join("::", sources);
  }

  /** Returns none unless it is a mixture. */
  static List<String> split(String source, StreamOptions options) {
    Iterator<String> parts = Patterns.parts(source).iterator();
    return options.text(Option.MIXTURE).stream()
        .flatMap(counts -> Stream.of(counts.split(",", -1)))
        .map(
            count ->
                Stream.generate(parts::next)
                    .limit(Integer.parseInt(count))
                    .collect(Collectors.joining("::")))
        .toList();
  }
}
