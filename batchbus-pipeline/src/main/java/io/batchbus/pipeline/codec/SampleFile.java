package io.batchbus.pipeline.codec;

import io.batchbus.source.BadSampleException;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;

/**
 * A sample's file, of which a decoder reads only what it needs.
 *
 * @param identity changes whenever the content does
 */
public record SampleFile(String identity, long size, RangeReader reading) {
  /** Fills the target from that position on. It lies within the file. */
  public interface RangeReader {
    void into(long position, MemorySegment target) throws BadSampleException;
  }

  public static SampleFile of(String identity, MemorySegment file) {
    return new SampleFile(
        identity,
        file.byteSize(),
        (position, target) -> target.copyFrom(file.asSlice(position, target.byteSize())));
  }

  /** Returns how many bytes it had from there on, at most those of the target. */
  public int read(long position, MemorySegment target) throws BadSampleException {
    int count = Math.clamp(size - position, 0, (int) target.byteSize());
    if (count > 0) {
      reading.into(position, target.asSlice(0, count));
    }
    return count;
  }

  /** Returns up to that many bytes from there on. */
  public ByteBuffer read(long position, int bytes) throws BadSampleException {
    byte[] copy = new byte[bytes];
    return ByteBuffer.wrap(copy, 0, read(position, MemorySegment.ofArray(copy)));
  }
}
