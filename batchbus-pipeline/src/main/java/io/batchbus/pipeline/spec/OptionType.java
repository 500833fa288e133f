package io.batchbus.pipeline.spec;

import io.batchbus.planner.shard.NodeRanks;
import io.batchbus.spec.StreamSettings;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.math.BigDecimal;
import java.nio.file.InvalidPathException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** Reads the value of an option as people type it, and holds it to its limits. */
public sealed interface OptionType {
  /** Returns what the help calls a value. */
  String label();

  /** Throws an {@link OptionException} that names the option. */
  Object parse(String option, String text);

  /** Any text. */
  record Text(String label) implements OptionType {
    @Override
    public String parse(String option, String text) {
      return text;
    }
  }

  /** A path on this machine. */
  record File(String label) implements OptionType {
    @Override
    public Path parse(String option, String text) {
      try {
        return Path.of(text);
      } catch (InvalidPathException _) {
        throw invalid(option, text, "is not a path");
      }
    }
  }

  /** Numbers from 0 up, parted by commas or colons. They are not all 0. */
  record Shares() implements OptionType {
    @Override
    public String label() {
      return "A,B,...";
    }

    @Override
    public List<Double> parse(String option, String text) {
      List<String> words = List.of(text.strip().split("%?\\s*[,:]\\s*|%$", 0));
      List<Double> shares =
          words.stream()
              .filter(word -> word.matches("(\\d+\\.?\\d*|\\.\\d+)([eE]-?\\d{1,2})?"))
              .map(Double::valueOf)
              .toList();
      if (shares.size() < words.size() || shares.stream().allMatch(share -> share == 0)) {
        throw invalid(
            option,
            text,
            "is not a number from 0 up for each source, as in 0.7,0.3, with some over 0");
      }
      return shares;
    }
  }

  /** On or off. */
  record Flag() implements OptionType {
    @Override
    public String label() {
      return "";
    }

    @Override
    public Boolean parse(String option, String text) {
      return new Choice("", List.of("true", "false")).parse(option, text).equals("true");
    }
  }

  /** One of some words. */
  record Choice(String label, List<String> all) implements OptionType {
    @Override
    public String parse(String option, String text) {
      if (!all.contains(text)) {
        throw new OptionException(
            "%s cannot be \"%s\". Choose from: %s".formatted(option, text, String.join(", ", all)));
      }
      return text;
    }
  }

  /** Any 64-bit number. */
  record Int64() implements OptionType {
    @Override
    public String label() {
      return "N";
    }

    @Override
    public Long parse(String option, String text) {
      try {
        return Long.valueOf(text);
      } catch (NumberFormatException _) {
        throw invalid(option, text, "is not a whole number of 64 bits");
      }
    }
  }

  /** A whole number from 1. */
  record Count(String label, int max) implements OptionType {
    @Override
    public Long parse(String option, String text) {
      return requireWithin(option, new Int64().parse(option, text), max);
    }
  }

  /** {@code 512M} or {@code 20G}, also with {@code B} or {@code iB}, in powers of 1024. */
  record Bytes() implements OptionType {
    private static final Map<String, Long> UNITS =
        Map.of("", 1L, "k", 1L << 10, "m", 1L << 20, "g", 1L << 30, "t", 1L << 40);

    @Override
    public String label() {
      return "SIZE";
    }

    @Override
    public Long parse(String option, String text) {
      String bare = text.strip().replaceFirst("(?i)i?b$", "");
      double bytes = amount(option, text, bare, UNITS, "512M or 20G").doubleValue();
      return requireWithin(option, (long) bytes, Long.MAX_VALUE);
    }
  }

  /** {@code 60s}, {@code 500ms}, {@code 2m}, {@code 1h}, or bare seconds. */
  record Time() implements OptionType {
    private static final Map<String, Integer> MILLISECONDS =
        Map.of(
            "ms", 1, "", 1000, "s", 1000, "sec", 1000, "m", 60_000, "min", 60_000, "h", 3_600_000);

    @Override
    public String label() {
      return "TIME";
    }

    @Override
    public Duration parse(String option, String text) {
      BigDecimal ms = amount(option, text, text, MILLISECONDS, "60s, 500ms, 2m or 1h");
      Duration time = Duration.ofMillis((long) ms.doubleValue());
      if (time.compareTo(StreamSettings.MIN_TIMEOUT) < 0
          || time.compareTo(StreamSettings.MAX_TIMEOUT) > 0) {
        throw new OptionException(
            "%s must be from 100ms to a year, not %s".formatted(option, Units.seconds(time)));
      }
      return time;
    }
  }

  /** {@code 0.02} or {@code 2%}. */
  record Fraction() implements OptionType {
    @Override
    public String label() {
      return "SHARE";
    }

    @Override
    public Double parse(String option, String text) {
      double share =
          amount(option, text, text, Map.of("", 1, "%", 0.01), "0.02 or 2%").doubleValue();
      if (share > 1) {
        throw new OptionException(
            option + " must be from 0 to 1, such as 0.02 or 2%, not " + share);
      }
      return share;
    }
  }

  /** The host, or a GPU. */
  record Device() implements OptionType {
    @Override
    public String label() {
      return "GPU";
    }

    @Override
    public String parse(String option, String text) {
      if (!text.matches("cpu|cuda(:[0-9]{1,4})?|GPU-[-0-9a-f]{36}")) {
        throw new OptionException(
            "%s must be cpu, like cuda:0, or a GPU's UUID, not \"%s\""
                .formatted(option, Printable.of(text)));
      }
      return text;
    }
  }

  /** One node's ranks. Whether they localise is another option. */
  record Ranks() implements OptionType {
    @Override
    public String label() {
      return "FIRST-LAST/ALL";
    }

    @Override
    public NodeRanks parse(String option, String text) {
      Matcher parts = Pattern.compile("(\\d{1,6})(?:-(\\d{1,6}))?/(\\d{1,6})").matcher(text);
      if (parts.matches()) {
        int first = Integer.parseInt(parts.group(1));
        int last = parts.group(2) == null ? first : Integer.parseInt(parts.group(2));
        int world = Integer.parseInt(parts.group(3));
        if (first <= last && last < world) {
          return new NodeRanks(first, last - first + 1, world, false);
        }
      }
      throw new OptionException(
          "%s must be like 4-7/8, the last four of eight, not \"%s\""
              .formatted(option, Printable.of(text)));
    }
  }

  /** Hosts and ports, with commas between them. */
  record Addresses(int max) implements OptionType {
    @Override
    public String label() {
      return "HOST:PORT";
    }

    @Override
    public List<Address> parse(String option, String text) {
      List<Address> all =
          (max == 1 ? Stream.of(text) : Stream.of(text.split(",")))
              .map(
                  each ->
                      Address.parse(each)
                          .orElseThrow(
                              () ->
                                  invalid(
                                      option,
                                      each,
                                      "should be a host and a port, like 10.0.0.1:7070")))
              .toList();
      if (all.isEmpty() || all.size() > max || Set.copyOf(all).size() < all.size()) {
        throw new OptionException("%s takes up to %d addresses, each once".formatted(option, max));
      }
      return all;
    }
  }

  static long requireWithin(String option, long value, long max) {
    if (value < 1 || value > max) {
      throw new OptionException(
          "%s must be from 1 to %s, not %d".formatted(option, Units.count(max), value));
    }
    return value;
  }

  /** Uses exact arithmetic, so that 2% and 0.02 give the same value. */
  private static BigDecimal amount(
      String option, String typed, String text, Map<String, ? extends Number> units, String like) {
    Matcher amount =
        Pattern.compile("(\\d+\\.?\\d*|\\.\\d+) ?([a-z%]*)")
            .matcher(text.strip().toLowerCase(Locale.ROOT));
    Number unit = amount.matches() ? units.get(amount.group(2)) : null;
    if (unit == null) {
      throw invalid(option, typed, "should be like " + like);
    }
    return new BigDecimal(amount.group(1)).multiply(new BigDecimal(unit.toString()));
  }

  private static OptionException invalid(String option, String text, String why) {
    return new OptionException(
        "Invalid value for option '%s': '%s' %s".formatted(option, text, why));
  }
}
