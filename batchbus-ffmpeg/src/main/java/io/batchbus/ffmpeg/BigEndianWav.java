package io.batchbus.ffmpeg;

import io.batchbus.pipeline.codec.SampleFile;
import io.batchbus.source.BadSampleException;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;

/** FFmpeg refuses most big-endian WAV. The same samples behind a Sun AU header, it reads. */
final class BigEndianWav {
  private static final int MAX_CHUNKS = 1000;
  private static final int FORMAT_BYTES = 40;
  private static final int AU_BYTES = 24;
  private static final int INTEGERS = 1;
  private static final int FLOATS = 3;
  private static final int EXTENSIBLE = 0xfffe;

  private BigEndianWav() {}

  /** Returns any other file as it is. */
  static SampleFile asAu(SampleFile file) throws BadSampleException {
    if (!Containers.text(file.read(0, 4)).equals("RIFX")) {
      return file;
    }
    Containers.requireWhole(file);
    ByteBuffer format = ByteBuffer.allocate(FORMAT_BYTES);
    long at = 12;
    for (int count = 0; count < MAX_CHUNKS && at + 8 <= file.size(); count++) {
      String name = Containers.text(file.read(at, 4));
      long size = Integer.toUnsignedLong(file.read(at + 4, 4).getInt());
      at += 8;
      if (name.equals("fmt ")) {
        format.clear().put(file.read(at, (int) Math.min(size, FORMAT_BYTES)));
      } else if (name.equals("data") && encodingOf(format) > 0) {
        ByteBuffer header =
            ByteBuffer.allocate(AU_BYTES).put(".snd".getBytes(StandardCharsets.US_ASCII));
        header
            .putInt((int) at)
            .putInt(-1)
            .putInt(encodingOf(format))
            .putInt(format.getInt(4))
            .putInt(format.getShort(2));
        return behind(header.array(), file, Math.min(file.size(), at + size));
      }
      at += size + size % 2;
    }
    return file;
  }

  /** Returns AU's number for those samples, or 0 if it has none. */
  private static int encodingOf(ByteBuffer format) {
    int tag = format.getChar(0) == EXTENSIBLE ? format.getInt(24) : format.getChar(0);
    int bytes = format.getChar(12) / Math.max(1, format.getChar(2));
    if (tag == INTEGERS && bytes >= 2 && bytes <= 4) {
      return bytes + 1;
    }
    return tag == FLOATS && (bytes == 4 || bytes == 8) ? 5 + bytes / 4 : 0;
  }

  private static SampleFile behind(byte[] header, SampleFile file, long size) {
    return new SampleFile(
        file.identity(),
        size,
        (at, target) -> {
          file.read(at, target);
          if (at < header.length) {
            MemorySegment.copy(
                MemorySegment.ofArray(header),
                at,
                target,
                0,
                Math.min(target.byteSize(), header.length - at));
          }
        });
  }
}
