package io.batchbus.pipeline.image.decode;

import static java.lang.foreign.ValueLayout.JAVA_INT;

import io.batchbus.pipeline.storage.ReadBuffer;
import java.lang.foreign.MemorySegment;

/**
 * Decoded pixels of four bytes each: red, green, blue, and one without meaning. The memory is a
 * decoder's scratch, valid until its next image. It goes on for {@link #SLACK_BYTES} past the last
 * pixel, so that a vector may be loaded from any pixel.
 *
 * @param start the offset of the top left pixel in bytes
 */
public record Pixels(MemorySegment memory, long start, long rowBytes, int width, int height) {
  public static final int PIXEL_BYTES = 4;
  public static final int SLACK_BYTES = 256;

  /** Takes memory for that many pixels from the buffer. */
  public static Pixels in(ReadBuffer buffer, int width, int height) {
    long rowBytes = (long) width * PIXEL_BYTES;
    return new Pixels(buffer.take(bytesOf(width, height)), 0, rowBytes, width, height);
  }

  /** Returns how much memory that many pixels take. */
  public static long bytesOf(int width, int height) {
    return (long) width * height * PIXEL_BYTES + SLACK_BYTES;
  }

  public long offset(int x, int y) {
    return start + y * rowBytes + (long) x * PIXEL_BYTES;
  }

  /** Returns a pixel with red in the lowest byte. */
  public int get(int x, int y) {
    return memory.get(JAVA_INT, offset(x, y));
  }

  public void set(int x, int y, int pixel) {
    memory.set(JAVA_INT, offset(x, y), pixel);
  }

  void fill(int pixel) {
    for (int y = 0; y < height; y++) {
      for (int x = 0; x < width; x++) {
        set(x, y, pixel);
      }
    }
  }

  public long address() {
    return memory.address() + start;
  }

  public Pixels part(Region region) {
    return new Pixels(
        memory, offset(region.left(), region.top()), rowBytes, region.width(), region.height());
  }
}
