package io.batchbus.pipeline.spec;

import io.batchbus.protocol.Frame.Difference;
import io.batchbus.text.Printable;
import java.util.Arrays;

/** Makes a difference short enough for one line. */
final class Differences {
  private static final int MAX_WHOLE = 80;
  private static final int AROUND = 24;

  private Differences() {}

  static Difference shorten(Difference whole) {
    int at = Arrays.mismatch(whole.there().toCharArray(), whole.here().toCharArray());
    return new Difference(whole.name(), around(whole.there(), at), around(whole.here(), at));
  }

  private static String around(String value, int at) {
    if (value.length() <= MAX_WHOLE) {
      return Printable.of(value.replaceFirst("^(\\d+) x \\1$", "$1"));
    }
    int from = Math.max(0, at - AROUND);
    int to = Math.min(value.length(), at + AROUND);
    return Printable.of(
        (from > 0 ? "..." : "") + value.substring(from, to) + (to < value.length() ? "..." : ""));
  }
}
