package io.batchbus.pipeline.stage;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_SHORT;

import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Turns an RGB picture into a tensor, by looking up each channel's level. Python fills the table by
 * running its own last steps, such as ToTensor and Normalize, on all 256 levels.
 */
final class LevelTable {
  private static final int LEVELS = 256;
  private static final int CHANNELS = 3;
  private static final int RUN = 2048;
  static final int MAX_BYTES = CHANNELS * LEVELS * Integer.BYTES;

  /** The bits of each element. */
  private final int[] values;

  private final byte[] triples = new byte[CHANNELS * RUN];
  private final int[] pixels = new int[RUN];
  private final int elementBytes;
  private final boolean isChannelsLast;

  private final float[] computed = new float[RUN];
  private final @Nullable Formula formula;

  /** Torchvision's arithmetic, in which v1 divides by 255 and v2 multiplies by its inverse. */
  private record Formula(float factor, float divisor, List<Double> mean, List<Double> deviation) {
    void apply(int[] pixels, int count, int channel, float[] to) {
      float times = factor;
      float over = divisor;
      float centre = mean.get(channel).floatValue();
      float spread = deviation.get(channel).floatValue();
      int shift = Byte.SIZE * channel;
      for (int i = 0; i < count; i++) {
        to[i] = ((float) ((pixels[i] >> shift) & 0xff) * times / over - centre) / spread;
      }
    }
  }

  LevelTable(MemorySegment table, int elementBytes, PythonCall call) {
    values = table.asSlice(0, MAX_BYTES).toArray(JAVA_INT);
    this.elementBytes = elementBytes;
    isChannelsLast = call.isChannelsLast();
    boolean hasPlainFloats = elementBytes == Float.BYTES && !isChannelsLast;
    formula =
        Stream.of(
                new Formula(1, 255, call.mean(), call.deviation()),
                new Formula(1f / 255, 1, call.mean(), call.deviation()))
            .filter(each -> hasPlainFloats && each.mean.size() == CHANNELS && gives(each))
            .findFirst()
            .orElse(null);
  }

  /** A formula runs on vectors, at a third of the cost. It counts only if it gives every bit. */
  private boolean gives(Formula candidate) {
    Arrays.setAll(pixels, level -> level * 0x010101);
    for (int channel = 0; channel < CHANNELS; channel++) {
      candidate.apply(pixels, LEVELS, channel, computed);
      for (int level = 0; level < LEVELS; level++) {
        if (Float.floatToRawIntBits(computed[level]) != values[channel * LEVELS + level]) {
          return false;
        }
      }
    }
    return true;
  }

  /** Takes three or four bytes for each pixel. It works in runs that stay in the nearest cache. */
  void convert(MemorySegment picture, int pixelBytes, MemorySegment tensor) {
    long area = tensor.byteSize() / elementBytes / CHANNELS;
    for (long first = 0; first < area; first += RUN) {
      int count = (int) Math.min(RUN, area - first);
      read(picture, pixelBytes, first, count);
      for (int channel = 0; channel < CHANNELS; channel++) {
        long to = isChannelsLast ? CHANNELS * first + channel : channel * area + first;
        if (formula == null) {
          lookUp(count, channel, tensor, to);
        } else {
          formula.apply(pixels, count, channel, computed);
          MemorySegment.copy(computed, 0, tensor, JAVA_FLOAT, to * Float.BYTES, count);
        }
      }
    }
  }

  private void read(MemorySegment picture, int pixelBytes, long first, int count) {
    int[] to = pixels;
    if (pixelBytes == Integer.BYTES) {
      MemorySegment.copy(picture, JAVA_INT, first * pixelBytes, to, 0, count);
      return;
    }
    byte[] from = triples;
    MemorySegment.copy(picture, JAVA_BYTE, CHANNELS * first, from, 0, CHANNELS * count);
    for (int i = 0; i < count; i++) {
      to[i] = (from[3 * i] & 0xff) | ((from[3 * i + 1] & 0xff) << 8) | (from[3 * i + 2] << 16);
    }
  }

  private void lookUp(int count, int channel, MemorySegment tensor, long element) {
    long step = isChannelsLast ? CHANNELS : 1;
    for (int i = 0; i < count; i++) {
      int value = values[channel * LEVELS + ((pixels[i] >> (Byte.SIZE * channel)) & 0xff)];
      long to = element + i * step;
      switch (elementBytes) {
        case Byte.BYTES -> tensor.set(JAVA_BYTE, to, (byte) value);
        case Short.BYTES -> tensor.setAtIndex(JAVA_SHORT, to, (short) value);
        default -> tensor.setAtIndex(JAVA_INT, to, value);
      }
    }
  }
}
