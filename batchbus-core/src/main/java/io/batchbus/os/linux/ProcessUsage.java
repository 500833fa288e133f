package io.batchbus.os.linux;

import java.io.BufferedReader;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Objects;

/** What a process has used, from {@code /proc}. A figure that cannot be read is NaN. */
public record ProcessUsage(double cpuSeconds, double privateBytes) {
  /** The unit of {@code /proc}, on every kernel. */
  static final double TICKS_PER_SECOND = 100;

  private static final int USER_TICKS = 11;

  public static ProcessUsage of(long pid) {
    double[] stat = numbers("/proc/" + pid + "/stat");
    double[] pages = numbers("/proc/" + pid + "/statm");
    return stat.length <= USER_TICKS + 1 || pages.length < 3
        ? new ProcessUsage(Double.NaN, Double.NaN)
        : new ProcessUsage(
            (stat[USER_TICKS] + stat[USER_TICKS + 1]) / TICKS_PER_SECOND,
            (pages[1] - pages[2]) * Platform.pageBytes());
  }

  /** Returns the words of the first line after any name in brackets. Other words count as 0. */
  private static double[] numbers(String file) {
    try (BufferedReader reader =
        Files.newBufferedReader(Path.of(file), StandardCharsets.ISO_8859_1)) {
      String line = Objects.requireNonNullElse(reader.readLine(), "");
      String[] words = line.substring(line.lastIndexOf(')') + 1).strip().split(" ", USER_TICKS + 3);
      double[] numbers = new double[Math.min(words.length, USER_TICKS + 2)];
      for (int i = 0; i < numbers.length; i++) {
        numbers[i] =
            !words[i].isEmpty() && Character.isDigit(words[i].charAt(0))
                ? Double.parseDouble(words[i])
                : 0;
      }
      return numbers;
    } catch (IOException e) {
      return new double[0];
    }
  }
}
