package io.batchbus.cli;

import java.time.Duration;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import picocli.CommandLine.ITypeConverter;
import picocli.CommandLine.TypeConversionException;

/** Reads amounts as people type them. */
final class Amounts {
  private static final Pattern AMOUNT = Pattern.compile("(\\d+\\.?\\d*|\\.\\d+) ?([a-z%]*)");

  private Amounts() {}

  /** Reads {@code 60s}, {@code 500ms}, {@code 2m}, {@code 1h}, or bare seconds. */
  static final class Time implements ITypeConverter<Duration> {
    private static final Map<String, Double> MILLISECONDS =
        Map.of("ms", 1.0, "", 1e3, "s", 1e3, "sec", 1e3, "m", 6e4, "min", 6e4, "h", 3.6e6);

    @Override
    public Duration convert(String text) {
      return Duration.ofMillis((long) parse(text, text, MILLISECONDS, "60s, 500ms, 2m or 1h"));
    }
  }

  /** Reads {@code 512M} or {@code 20G}, also with {@code B} or {@code iB}, in powers of 1024. */
  static final class Size implements ITypeConverter<Long> {
    private static final Map<String, Double> BYTES =
        Map.of("", 1.0, "k", 0x1p10, "m", 0x1p20, "g", 0x1p30, "t", 0x1p40);

    @Override
    public Long convert(String text) {
      return (long) parse(text, text.strip().replaceFirst("(?i)i?b$", ""), BYTES, "512M or 20G");
    }
  }

  /** Reads {@code 0.02} or {@code 2%}. */
  static final class Share implements ITypeConverter<Double> {
    @Override
    public Double convert(String text) {
      return parse(text, text, Map.of("", 1.0, "%", 0.01), "0.02 or 2%");
    }
  }

  private static double parse(String typed, String text, Map<String, Double> units, String like) {
    Matcher amount = AMOUNT.matcher(text.strip().toLowerCase(Locale.ROOT));
    if (!amount.matches() || !units.containsKey(amount.group(2))) {
      throw new TypeConversionException("'%s' should be like %s".formatted(typed, like));
    }
    return Double.parseDouble(amount.group(1)) * Objects.requireNonNull(units.get(amount.group(2)));
  }
}
