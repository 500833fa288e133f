package io.batchbus.protocol;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;

import java.io.ByteArrayOutputStream;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/**
 * Bytes that may be too many for one frame. They come in parts before the frame that they belong
 * to.
 */
public final class Payload {
  private static final int BYTES_PER_PART = 1 << 19;

  private ByteArrayOutputStream received = new ByteArrayOutputStream();

  public static List<Frame.Part> partsOf(byte[] bytes) {
    List<Frame.Part> parts = new ArrayList<>();
    for (int at = 0; at < bytes.length; at += BYTES_PER_PART) {
      parts.add(
          new Frame.Part(ByteBuffer.wrap(bytes, at, Math.min(BYTES_PER_PART, bytes.length - at))));
    }
    return parts;
  }

  public void add(Frame.Part part) {
    received.writeBytes(MemorySegment.ofBuffer(part.bytes()).toArray(JAVA_BYTE));
  }

  public int size() {
    return received.size();
  }

  /** Returns the bytes that have come since the last call. */
  public byte[] take() {
    byte[] bytes = received.toByteArray();
    received = new ByteArrayOutputStream();
    return bytes;
  }
}
