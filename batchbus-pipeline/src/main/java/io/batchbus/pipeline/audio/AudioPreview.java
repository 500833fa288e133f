package io.batchbus.pipeline.audio;

import java.awt.image.BufferedImage;
import java.util.Arrays;
import java.util.DoubleSummaryStatistics;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** Draws an audio field as a spectrogram that a person can look at. */
final class AudioPreview {
  private static final int WINDOW = 256;
  private static final int COLUMNS = 256;
  private static final double RANGE_DB = 80;

  private AudioPreview() {}

  /** Takes a waveform or a spectrogram, and draws its first channel. */
  static BufferedImage of(float[] values, List<Integer> shape) {
    return heatMap(
        shape.size() == 2
            ? spectrogram(Arrays.copyOf(values, shape.getLast()))
            : bands(values, shape.get(1), shape.get(2)));
  }

  private static int level(double value) {
    return Math.clamp(Math.round(value), 0, 255);
  }

  private static double[][] bands(float[] values, int bands, int frames) {
    double[][] rows = new double[bands][frames];
    for (int i = 0; i < bands * frames; i++) {
      rows[i / frames][i % frames] = values[i];
    }
    return rows;
  }

  /** A plain transform at a few places is enough for a picture. */
  private static double[][] spectrogram(float[] wave) {
    double[] cosines =
        IntStream.range(0, WINDOW).mapToDouble(n -> Math.cos(2 * Math.PI * n / WINDOW)).toArray();
    double[][] rows = new double[WINDOW / 2][COLUMNS];
    double loudest = Double.NEGATIVE_INFINITY;
    for (int column = 0; column < COLUMNS; column++) {
      int start = (int) ((long) column * Math.max(0, wave.length - WINDOW) / COLUMNS);
      for (int bin = 0; bin < rows.length; bin++) {
        double real = 0;
        double imaginary = 0;
        for (int n = 0; n < Math.min(WINDOW, wave.length); n++) {
          double value = wave[start + n] * (1 - cosines[n]);
          real += value * cosines[bin * n % WINDOW];
          imaginary += value * cosines[(bin * n + WINDOW / 4) % WINDOW];
        }
        rows[bin][column] = 10 * Math.log10(real * real + imaginary * imaginary + Float.MIN_NORMAL);
        loudest = Math.max(loudest, rows[bin][column]);
      }
    }
    double floor = loudest - RANGE_DB;
    Stream.of(rows).forEach(row -> Arrays.setAll(row, column -> Math.max(floor, row[column])));
    return rows;
  }

  /** Colours from black through red to pale yellow, with the first row at the bottom. */
  private static BufferedImage heatMap(double[][] rows) {
    DoubleSummaryStatistics range =
        Stream.of(rows).flatMapToDouble(Arrays::stream).summaryStatistics();
    BufferedImage image =
        new BufferedImage(rows[0].length, rows.length, BufferedImage.TYPE_INT_RGB);
    for (int y = 0; y < rows.length; y++) {
      for (int x = 0; x < rows[y].length; x++) {
        double share =
            (rows[y][x] - range.getMin()) / Math.max(1e-9, range.getMax() - range.getMin());
        int blue =
            level(
                110 * Math.sin(Math.PI * Math.min(1, 1.5 * share))
                    + 900 * Math.max(0, share - 0.8));
        image.setRGB(
            x,
            rows.length - 1 - y,
            (level(380 * share - 20) << 16) | (level(560 * (share - 0.55)) << 8) | blue);
      }
    }
    return image;
  }
}
