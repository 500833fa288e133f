package io.batchbus.protocol;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/**
 * Bytes that may be too many for one frame. They come in parts before the frame that they belong
 * to.
 */
public final class Payload {
  private static final int BYTES_PER_PART = 1 << 19;

  private final List<ByteBuffer> received = new ArrayList<>();
  private int size;

  public static List<Frame.Part> partsOf(byte[] bytes) {
    List<Frame.Part> parts = new ArrayList<>();
    for (int at = 0; at < bytes.length; at += BYTES_PER_PART) {
      parts.add(
          new Frame.Part(ByteBuffer.wrap(bytes, at, Math.min(BYTES_PER_PART, bytes.length - at))));
    }
    return parts;
  }

  public void add(Frame.Part part) {
    received.add(part.bytes().duplicate());
    size += part.bytes().remaining();
  }

  public int size() {
    return size;
  }

  /** Returns the bytes that have come since the last call. */
  public byte[] take() {
    ByteBuffer all = ByteBuffer.allocate(size);
    received.forEach(all::put);
    received.clear();
    size = 0;
    return all.array();
  }
}
