package io.batchbus.text;

import java.math.BigDecimal;
import java.time.Duration;
import java.util.Locale;

/** Spells amounts for people. */
public final class Units {
  private Units() {}

  /** Returns, for example, {@code 1.5 GiB}. */
  public static String bytes(long bytes) {
    if (bytes < 1024) {
      return bytes + " B";
    }
    int power = (63 - Long.numberOfLeadingZeros(bytes)) / 10;
    double value = bytes / Math.pow(1024, power);
    return String.format(Locale.ROOT, "%.1f %ciB", value, "KMGTPE".charAt(power - 1));
  }

  /** Returns, for example, {@code 0.5 s}. */
  public static String seconds(Duration duration) {
    return BigDecimal.valueOf(duration.toMillis(), 3).stripTrailingZeros().toPlainString() + " s";
  }

  /** Returns, for example, {@code 4.2 s}, {@code 3 min 5 s} or {@code 2 h 10 min}. */
  public static String clock(double seconds) {
    long whole = Math.round(seconds);
    return whole < 60
        ? String.format(Locale.ROOT, "%.1f s", seconds)
        : whole < 3600
            ? "%d min %d s".formatted(whole / 60, whole % 60)
            : "%d h %d min".formatted(whole / 3600, whole / 60 % 60);
  }

  /** Returns, for example, {@code 10,000}. */
  public static String count(long count) {
    return String.format(Locale.ROOT, "%,d", count);
  }

  /** Returns, for example, {@code 1 file} or {@code 2 files}. */
  public static String count(long count, String noun) {
    return count(count) + " " + noun + (count == 1 ? "" : noun.endsWith("s") ? "es" : "s");
  }
}
