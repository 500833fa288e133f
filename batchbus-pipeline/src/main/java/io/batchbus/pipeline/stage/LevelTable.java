package io.batchbus.pipeline.stage;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_SHORT;

import java.lang.foreign.MemorySegment;

/**
 * Turns an RGB picture into a tensor, by looking up each channel's level. Python fills the table by
 * running its own last steps, such as ToTensor and Normalize, on all 256 levels.
 */
final class LevelTable {
  private static final int LEVELS = 256;
  private static final int CHANNELS = 3;
  private static final int RUN = 1000;
  static final int MAX_BYTES = CHANNELS * LEVELS * Integer.BYTES;

  /** The bits of each element. */
  private final int[] values;

  private final byte[] triples = new byte[CHANNELS * RUN];
  private final int[] pixels = new int[RUN];
  private final int[] run = new int[CHANNELS * RUN];
  private final int elementBytes;
  private final boolean isChannelsLast;

  LevelTable(MemorySegment table, int elementBytes, boolean isChannelsLast) {
    values = table.asSlice(0, MAX_BYTES).toArray(JAVA_INT);
    this.elementBytes = elementBytes;
    this.isChannelsLast = isChannelsLast;
  }

  /** Takes three or four bytes for each pixel. It works in runs that stay in the nearest cache. */
  void convert(MemorySegment picture, int pixelBytes, MemorySegment tensor) {
    long area = tensor.byteSize() / elementBytes / CHANNELS;
    for (long first = 0; first < area; first += RUN) {
      int count = (int) Math.min(RUN, area - first);
      read(picture, pixelBytes, first, count);
      lookUp(count);
      for (int channel = 0; channel < CHANNELS; channel++) {
        long to = isChannelsLast ? CHANNELS * first + channel : channel * area + first;
        write(channel * RUN, count, tensor, to);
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

  private void lookUp(int count) {
    int[] from = pixels;
    int[] to = run;
    int[] table = values;
    for (int i = 0; i < count; i++) {
      int pixel = from[i];
      to[i] = table[pixel & 0xff];
      to[RUN + i] = table[LEVELS + ((pixel >> 8) & 0xff)];
      to[2 * RUN + i] = table[2 * LEVELS + ((pixel >> 16) & 0xff)];
    }
  }

  private void write(int from, int count, MemorySegment tensor, long element) {
    if (elementBytes == Integer.BYTES && !isChannelsLast) {
      MemorySegment.copy(run, from, tensor, JAVA_INT, element * Integer.BYTES, count);
      return;
    }
    long step = isChannelsLast ? CHANNELS : 1;
    for (int i = 0; i < count; i++) {
      long to = element + i * step;
      switch (elementBytes) {
        case Byte.BYTES -> tensor.set(JAVA_BYTE, to, (byte) run[from + i]);
        case Short.BYTES -> tensor.setAtIndex(JAVA_SHORT, to, (short) run[from + i]);
        default -> tensor.setAtIndex(JAVA_INT, to, run[from + i]);
      }
    }
  }
}
