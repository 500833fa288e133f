package io.batchbus.pipeline.storage;

import java.io.IOException;
import java.time.Duration;
import java.time.Instant;
import java.time.format.DateTimeFormatter;
import java.time.format.DateTimeParseException;
import java.util.Optional;
import java.util.function.Function;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** A store has refused a request for now, and has said how long to wait. */
public final class Throttled extends IOException {
  private static final long serialVersionUID = 1;

  /** A quota in the header RateLimit, with no requests remaining, and the seconds until it has. */
  private static final Pattern SPENT_QUOTA = Pattern.compile(";\\s*r=0\\s*;\\s*t=(\\d{1,9})");

  final Duration pause;

  private Throttled(String message, Duration pause) {
    super(message);
    this.pause = pause;
  }

  /** Returns the failure for an answer that is worth another try. It may name a time to wait. */
  public static IOException orTransient(String message, Function<String, Optional<String>> header) {
    return header
        .apply("Retry-After")
        .flatMap(value -> retryAfter(value.strip(), header.apply("Date")))
        .or(() -> header.apply("RateLimit").flatMap(Throttled::untilReset))
        .filter(Duration::isPositive)
        .<IOException>map(pause -> new Throttled(message, pause))
        .orElseGet(() -> new IOException(message));
  }

  /** A date is measured against the server's own clock. */
  private static Optional<Duration> retryAfter(String value, Optional<String> serverTime) {
    if (value.matches("\\d{1,9}")) {
      return Optional.of(Duration.ofSeconds(Long.parseLong(value)));
    }
    Instant now = serverTime.flatMap(Throttled::instantOf).orElseGet(Instant::now);
    return instantOf(value).map(then -> Duration.between(now, then));
  }

  private static Optional<Instant> instantOf(String date) {
    try {
      return Optional.of(DateTimeFormatter.RFC_1123_DATE_TIME.parse(date, Instant::from));
    } catch (DateTimeParseException e) {
      return Optional.empty();
    }
  }

  private static Optional<Duration> untilReset(String quotas) {
    Matcher spent = SPENT_QUOTA.matcher(quotas);
    return spent.find()
        ? Optional.of(Duration.ofSeconds(Long.parseLong(spent.group(1))))
        : Optional.empty();
  }
}
