package io.batchbus.pipeline.inspect;

import io.batchbus.ElementType;
import io.batchbus.pipeline.image.ImageChain;
import io.batchbus.pipeline.image.resample.Normalize;
import io.batchbus.pipeline.recipe.RowLayout;
import java.awt.image.BufferedImage;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.DoubleSummaryStatistics;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** Turns a row's field back into pictures that a person can look at. */
final class Tiles {
  private static final int MAX_FRAMES = 4;
  private static final int WINDOW = 256;
  private static final int COLUMNS = 256;
  private static final double RANGE_DB = 80;

  private Tiles() {}

  /** Returns one for each view, or for a few frames of each clip. */
  static List<BufferedImage> of(RowLayout.Sight sight, MemorySegment memory) {
    List<Integer> shape = sight.field().shape();
    int views = sight.hasViews() ? shape.getFirst() : 1;
    shape = shape.subList(sight.hasViews() ? 1 : 0, shape.size());
    List<BufferedImage> tiles = new ArrayList<>();
    for (int view = 0; view < views; view++) {
      MemorySegment own =
          memory.asSlice(view * (memory.byteSize() / views), memory.byteSize() / views);
      if (sight.pictures().isEmpty()) {
        float[] values = floats(own, sight.field().type());
        tiles.add(
            heat(
                shape.size() == 2
                    ? spectrogram(Arrays.copyOf(values, shape.getLast()))
                    : bands(values, shape.get(1), shape.get(2))));
        continue;
      }
      int frames = shape.size() == 4 ? shape.getFirst() : 1;
      int shown = Math.min(frames, MAX_FRAMES);
      for (int i = 0; i < shown; i++) {
        long bytes = own.byteSize() / frames;
        MemorySegment frame =
            own.asSlice(i * (frames - 1L) / Math.max(1, shown - 1) * bytes, bytes);
        tiles.add(
            picture(
                floats(frame, sight.field().type()),
                shape.subList(shape.size() - 3, shape.size()),
                sight.pictures().get()));
      }
    }
    return tiles;
  }

  private static float[] floats(MemorySegment memory, ElementType type) {
    float[] values = new float[(int) (memory.byteSize() / type.byteSize())];
    for (int i = 0; i < values.length; i++) {
      values[i] =
          switch (type) {
            case UINT8 -> Byte.toUnsignedInt(memory.get(ValueLayout.JAVA_BYTE, i));
            case FLOAT16 -> Float.float16ToFloat(memory.getAtIndex(ValueLayout.JAVA_SHORT, i));
            default -> memory.getAtIndex(ValueLayout.JAVA_FLOAT, i);
          };
    }
    return values;
  }

  private static BufferedImage picture(float[] values, List<Integer> shape, ImageChain chain) {
    int height = shape.get(chain.isChannelsLast() ? 0 : 1);
    int width = shape.get(chain.isChannelsLast() ? 1 : 2);
    Normalize scaling = chain.type() == ElementType.UINT8 ? Normalize.LEVELS : chain.normalize();
    int channels = chain.channels();
    BufferedImage image = new BufferedImage(width, height, BufferedImage.TYPE_INT_RGB);
    for (int pixel = 0; pixel < width * height; pixel++) {
      int rgb = 0;
      for (int colour = 0; colour < 3; colour++) {
        int channel = colour % channels;
        float value =
            values[
                chain.isChannelsLast()
                    ? pixel * channels + channel
                    : channel * width * height + pixel];
        rgb = (rgb << 8) | level((value - scaling.bias(channel)) / scaling.scale(channel));
      }
      image.setRGB(pixel % width, pixel / width, rgb);
    }
    return image;
  }

  private static int level(double value) {
    return Math.clamp(Math.round(value), 0, 255);
  }

  /** Returns the first channel's bands. */
  private static double[][] bands(float[] values, int bands, int frames) {
    double[][] rows = new double[bands][frames];
    for (int band = 0; band < bands; band++) {
      for (int frame = 0; frame < frames; frame++) {
        rows[band][frame] = values[band * frames + frame];
      }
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
  private static BufferedImage heat(double[][] rows) {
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
