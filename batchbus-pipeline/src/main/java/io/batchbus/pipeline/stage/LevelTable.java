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

  private final byte[] levels = new byte[CHANNELS * RUN];
  private final int[] run = new int[CHANNELS * RUN];
  private final int elementBytes;
  private final boolean isChannelsLast;

  LevelTable(MemorySegment table, int elementBytes, boolean isChannelsLast) {
    values = table.asSlice(0, MAX_BYTES).toArray(JAVA_INT);
    this.elementBytes = elementBytes;
    this.isChannelsLast = isChannelsLast;
  }

  /** Takes three bytes for each pixel. */
  void convert(MemorySegment picture, MemorySegment tensor) {
    long pixels = tensor.byteSize() / elementBytes / CHANNELS;
    if (elementBytes == Integer.BYTES && !isChannelsLast) {
      for (long first = 0; first < pixels; first += RUN) {
        toPlanes(picture, first, (int) Math.min(RUN, pixels - first), tensor, pixels);
      }
      return;
    }
    for (int channel = 0; channel < CHANNELS; channel++) {
      toAnyLayout(picture, channel, tensor, pixels);
    }
  }

  /** The usual case works on arrays that stay in the nearest cache. */
  private void toPlanes(
      MemorySegment picture, long first, int count, MemorySegment tensor, long pixels) {
    byte[] from = levels;
    int[] to = run;
    int[] table = values;
    MemorySegment.copy(picture, JAVA_BYTE, CHANNELS * first, from, 0, CHANNELS * count);
    for (int i = 0; i < count; i++) {
      to[i] = table[from[CHANNELS * i] & 0xff];
      to[RUN + i] = table[LEVELS + (from[CHANNELS * i + 1] & 0xff)];
      to[2 * RUN + i] = table[2 * LEVELS + (from[CHANNELS * i + 2] & 0xff)];
    }
    for (int channel = 0; channel < CHANNELS; channel++) {
      long at = (channel * pixels + first) * Integer.BYTES;
      MemorySegment.copy(to, channel * RUN, tensor, JAVA_INT, at, count);
    }
  }

  private void toAnyLayout(MemorySegment picture, int channel, MemorySegment tensor, long pixels) {
    for (long i = 0; i < pixels; i++) {
      long from = CHANNELS * i + channel;
      long to = isChannelsLast ? from : channel * pixels + i;
      int value = values[channel * LEVELS + (picture.get(JAVA_BYTE, from) & 0xff)];
      switch (elementBytes) {
        case Byte.BYTES -> tensor.set(JAVA_BYTE, to, (byte) value);
        case Short.BYTES -> tensor.setAtIndex(JAVA_SHORT, to, (short) value);
        default -> tensor.setAtIndex(JAVA_INT, to, value);
      }
    }
  }
}
