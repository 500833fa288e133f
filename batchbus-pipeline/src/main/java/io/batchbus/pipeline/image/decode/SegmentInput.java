package io.batchbus.pipeline.image.decode;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;

import java.lang.foreign.MemorySegment;
import javax.imageio.stream.ImageInputStreamImpl;

/** A file's bytes for the JDK's readers. The JDK's own streams would copy them to the heap. */
final class SegmentInput extends ImageInputStreamImpl {
  private final FileBytes file;

  SegmentInput(FileBytes file) {
    this.file = file;
  }

  @Override
  public int read() {
    bitOffset = 0;
    return streamPos < file.size() ? file.u8(streamPos++) : -1;
  }

  @Override
  public int read(byte[] target, int offset, int length) {
    bitOffset = 0;
    int count = Math.clamp(file.size() - streamPos, 0, length);
    if (count == 0) {
      return length == 0 ? 0 : -1;
    }
    MemorySegment.copy(file.memory(), JAVA_BYTE, streamPos, target, offset, count);
    streamPos += count;
    return count;
  }
}
