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
  static final int MAX_BYTES = CHANNELS * LEVELS * Integer.BYTES;

  /** The bits of each element. */
  private final int[] values;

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
    for (int channel = 0; channel < CHANNELS; channel++) {
      if (elementBytes == Integer.BYTES && !isChannelsLast) {
        MemorySegment plane = tensor.asSlice(channel * pixels * Integer.BYTES);
        toPlane(picture.asSlice(channel), channel * LEVELS, plane, (int) pixels);
      } else {
        toAnyLayout(picture, channel, tensor, pixels);
      }
    }
  }

  private void toPlane(MemorySegment levels, int first, MemorySegment plane, int pixels) {
    for (int i = 0; i < pixels; i++) {
      plane.setAtIndex(JAVA_INT, i, values[first + (levels.get(JAVA_BYTE, 3L * i) & 0xff)]);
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
