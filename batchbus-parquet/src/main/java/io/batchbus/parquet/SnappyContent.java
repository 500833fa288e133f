package io.batchbus.parquet;

import java.io.IOException;
import java.io.OutputStream;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.stream.IntStream;
import org.xerial.snappy.Snappy;

/**
 * A page under Snappy, of which a part can be read without the rest.
 *
 * <p>Snappy's stream is a length and then elements, each a run of literal bytes or a copy of
 * earlier ones. The usual compressors start afresh every 64 KiB. The format does not promise that,
 * so one pass over the elements finds places that no later copy reaches across. The blocks between
 * those places are streams of their own, once they are given a length.
 */
final class SnappyContent implements PageContent {
  private static final int MIN_BLOCK_BYTES = 32 << 10;
  private static final int MAX_LENGTH_BYTES = 5;

  /** The low two bits of an element's first byte. The third kind of copy has a 4-byte distance. */
  private static final int LITERAL = 0;

  private static final int NEAR_COPY = 1;
  private static final int COPY = 2;

  /** From this on, a literal's first byte tells only how many bytes its length has. */
  private static final int LONG_LITERAL = 60;

  private record Boundary(int packed, int unpacked) {}

  private final Stored stored;

  /** Where each block starts in the stream and in the content, and then where the last one ends. */
  private final int[] packedStarts;

  private final int[] starts;

  SnappyContent(ByteSource file, Stored stored, int size) throws IOException {
    this.stored = stored;
    List<Boundary> boundaries = findBoundaries(new Cursor(file, stored), size);
    packedStarts = boundaries.stream().mapToInt(Boundary::packed).toArray();
    starts = boundaries.stream().mapToInt(Boundary::unpacked).toArray();
  }

  private static List<Boundary> findBoundaries(Cursor input, int size) throws IOException {
    long declared = input.varint();
    List<Boundary> found = new ArrayList<>(List.of(new Boundary((int) input.position, 0)));
    long unpacked = 0;
    while (unpacked < size) {
      if (unpacked - found.getLast().unpacked() >= MIN_BLOCK_BYTES) {
        found.add(new Boundary((int) input.position, (int) unpacked));
      }
      int tag = input.next();
      long length = (tag >> 2) + 1L;
      long distance = 0;
      switch (tag & 3) {
        case LITERAL -> {
          length = length <= LONG_LITERAL ? length : input.number((int) length - LONG_LITERAL) + 1;
          input.position += length;
        }
        case NEAR_COPY -> {
          length = ((tag >> 2) & 7) + 4L;
          distance = ((long) (tag >> 5) << Byte.SIZE) | input.next();
        }
        case COPY -> distance = input.number(2);
        default -> distance = input.number(4);
      }
      if (distance > unpacked) {
        throw damaged();
      }
      while (found.getLast().unpacked() > unpacked - distance) {
        found.removeLast();
      }
      unpacked += length;
    }
    if (declared != size || unpacked != size || input.position != input.stored.size()) {
      throw damaged();
    }
    found.add(new Boundary((int) input.position, size));
    return found;
  }

  private static IOException damaged() {
    return new IOException("a page is not valid Snappy");
  }

  @Override
  public int size() {
    return starts[starts.length - 1];
  }

  int largestBlock() {
    return IntStream.range(1, starts.length).map(i -> starts[i] - starts[i - 1]).max().orElse(0);
  }

  @Override
  public void read(ByteSource file, int offset, MemorySegment target) throws IOException {
    Objects.checkFromIndexSize(offset, target.byteSize(), size());
    if (target.byteSize() == 0) {
      return;
    }
    int first = blockAt(offset);
    int end = blockAt(offset + (int) target.byteSize() - 1) + 1;
    int packedBytes = packedStarts[end] - packedStarts[first];
    int bytes = starts[end] - starts[first];
    try (Arena arena = Arena.ofConfined()) {
      ByteBuffer stream = arena.allocate((long) MAX_LENGTH_BYTES + packedBytes).asByteBuffer();
      int rest = bytes;
      for (; rest > Byte.MAX_VALUE; rest >>= 7) {
        stream.put((byte) (rest | 0x80));
      }
      stream.put((byte) rest).limit(stream.position() + packedBytes);
      stored.read(file, packedStarts[first], MemorySegment.ofBuffer(stream));
      MemorySegment blocks = arena.allocate(bytes);
      Snappy.uncompress(stream.rewind(), blocks.asByteBuffer());
      target.copyFrom(blocks.asSlice(offset - starts[first], target.byteSize()));
    }
  }

  /** Unpacks all of it, a block at a time. */
  void writeTo(ByteSource file, OutputStream output) throws IOException {
    for (int block = 1; block < starts.length; block++) {
      output.write(bytesAt(file, starts[block - 1], starts[block] - starts[block - 1]));
    }
  }

  private int blockAt(int offset) {
    int found = Arrays.binarySearch(starts, offset);
    return found >= 0 ? found : -found - 2;
  }

  /** Reads forwards through a small buffer, so that a long literal is skipped and not read. */
  private static final class Cursor {
    private static final int BUFFER_BYTES = 4096;

    final Stored stored;
    long position;

    private final ByteSource file;
    private byte[] buffer = {};
    private long bufferStart;

    Cursor(ByteSource file, Stored stored) {
      this.file = file;
      this.stored = stored;
    }

    int next() throws IOException {
      if (position - bufferStart >= buffer.length) {
        if (position >= stored.size()) {
          throw damaged();
        }
        bufferStart = position;
        buffer =
            stored.bytesAt(
                file, (int) position, (int) Math.min(BUFFER_BYTES, stored.size() - position));
      }
      return Byte.toUnsignedInt(buffer[(int) (position++ - bufferStart)]);
    }

    long number(int bytes) throws IOException {
      long number = 0;
      for (int i = 0; i < bytes; i++) {
        number |= (long) next() << (Byte.SIZE * i);
      }
      return number;
    }

    long varint() throws IOException {
      long number = 0;
      for (int i = 0; i < MAX_LENGTH_BYTES; i++) {
        int part = next();
        number |= (long) (part & Byte.MAX_VALUE) << (7 * i);
        if (part <= Byte.MAX_VALUE) {
          return number;
        }
      }
      throw damaged();
    }
  }
}
