package io.batchbus.pipeline.image.decode;

import java.lang.foreign.MemorySegment;

/**
 * Some rows of a JPEG as it stores them: luma, then Cb, then Cr. {@code planes.h} has the layout.
 *
 * @param width that of the whole picture, as is the height
 */
public record Planes(
    MemorySegment memory, int width, int height, Sampling sampling, int top, int rows) {
  private static final int ALIGNMENT = 16;

  /** Chroma is smoothed with the samples around it. */
  private static final int MARGIN = 2;

  /** How many pixels share a sample of chroma, in each direction. Both are 0 for grey. */
  public record Sampling(int across, int down) {
    /** Returns the bytes of that many rows. */
    public long bytesOf(int width, int rows) {
      long luma = (long) aligned(width) * aligned(rows);
      return luma + (across == 0 ? 0 : 2 * luma / ((long) across * down));
    }
  }

  /** Returns those of a whole picture. */
  public static Planes whole(MemorySegment memory, int width, int height, Sampling sampling) {
    MemorySegment own = memory.asSlice(0, sampling.bytesOf(width, height));
    return new Planes(own, width, height, sampling, 0, aligned(height));
  }

  /** Returns the rows that a region needs, as yet without memory. */
  static Planes around(Region region, int width, int height, Sampling sampling) {
    int top = Math.max(0, region.top() - MARGIN) / ALIGNMENT * ALIGNMENT;
    int end = aligned(Math.min(height, region.top() + region.height() + MARGIN));
    return new Planes(MemorySegment.NULL, width, height, sampling, top, end - top);
  }

  long bytes() {
    return sampling.bytesOf(width, rows);
  }

  Planes in(MemorySegment other) {
    return new Planes(other.asSlice(0, bytes()), width, height, sampling, top, rows);
  }

  private static int aligned(int length) {
    return Math.ceilDiv(length, ALIGNMENT) * ALIGNMENT;
  }
}
