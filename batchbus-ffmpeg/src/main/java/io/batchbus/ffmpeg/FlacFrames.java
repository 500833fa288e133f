package io.batchbus.ffmpeg;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;

import io.batchbus.pipeline.codec.SampleFile;
import io.batchbus.pipeline.storage.Scratch;
import io.batchbus.source.BadSampleException;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.util.Optional;

/**
 * Finds a FLAC file's frames by the sample numbers in their headers (RFC 9639). That is exact
 * without a seek table, and reads only a few places of the file.
 */
final class FlacFrames {
  static final int INFO_BYTES = 34;

  private static final int MAX_HEADER = 16;
  private static final int WINDOW_BYTES = 1 << 14;
  private static final int MAX_FRAME_BYTES = 4 << 20;
  private static final int MAX_BLOCKS = 10_000;

  /** Each costs a search for the frame after it. A whole file has one: its last. */
  private static final int MAX_STRAY_HEADERS = 16;

  private static final long ONES = 0x0101010101010101L;

  /** A frame: where it is in the file, and which samples it has. */
  record FrameHeader(long offset, long first, int count) {
    long end() {
      return first + count;
    }
  }

  final SampleFile file;
  final ByteBuffer info;
  final int rate;
  final int channels;

  /** 0 if it is unknown. */
  final long claimedLength;

  private final long start;
  private final int usualCount;
  private final MemorySegment window;
  private long windowStart;
  private int windowBytes;

  /** The bits that all of this file's headers share. */
  private int signature = -1;

  private FlacFrames(SampleFile file, ByteBuffer info, long start, Scratch scratch) {
    this.file = file;
    this.info = info;
    this.start = start;
    window = scratch.take(WINDOW_BYTES).asSlice(0, WINDOW_BYTES);
    usualCount = Short.toUnsignedInt(info.getShort(2));
    long packed = info.getLong(10);
    rate = (int) (packed >>> 44);
    channels = (int) ((packed >>> 41) & 7) + 1;
    claimedLength = packed & ((1L << 36) - 1);
  }

  /** Returns nothing if it is no FLAC file. */
  static Optional<FlacFrames> of(SampleFile file, Scratch scratch) throws BadSampleException {
    ByteBuffer head = file.read(0, 10);
    long at = 0;
    if (head.remaining() == 10 && Containers.text(head.slice(0, 3)).equals("ID3")) {
      at = 10L + Integer.compress(head.getInt(6), 0x7f7f7f7f);
    }
    ByteBuffer first = file.read(at, 8 + INFO_BYTES);
    if (!Containers.text(first.duplicate()).startsWith("fLaC")) {
      return Optional.empty();
    }
    at += 4;
    for (int blocks = 0, header = 0; header >= 0; blocks++) {
      ByteBuffer block = file.read(at, Integer.BYTES);
      if (block.remaining() < Integer.BYTES
          || first.remaining() < 8 + INFO_BYTES
          || blocks == MAX_BLOCKS) {
        throw Containers.cutOff();
      }
      header = block.getInt();
      at += Integer.BYTES + (header & 0xffffff);
    }
    return Optional.of(new FlacFrames(file, first.slice(8, INFO_BYTES), at, scratch));
  }

  FrameHeader first() throws BadSampleException {
    return find(start, start + WINDOW_BYTES, -1)
        .orElseThrow(
            () ->
                start + MAX_HEADER > file.size()
                    ? Containers.cutOff()
                    : new BadSampleException("it is damaged: it has no first frame"));
  }

  Optional<FrameHeader> after(FrameHeader frame) throws BadSampleException {
    return find(frame.offset + 1, frame.offset + MAX_FRAME_BYTES, frame.end());
  }

  /** Returns where a frame ends that has no other after it. */
  long endOfLast(FrameHeader frame) {
    return Math.min(file.size(), frame.offset + MAX_FRAME_BYTES);
  }

  FrameHeader last() throws BadSampleException {
    for (long reach = WINDOW_BYTES; ; reach *= 2) {
      long from = file.size() - reach;
      Optional<FrameHeader> found =
          from <= start ? Optional.of(first()) : trusted(from, file.size());
      if (found.isPresent()) {
        return walk(found.get(), Long.MAX_VALUE);
      }
    }
  }

  /** Returns the frame that has the sample, by an interpolation search. */
  FrameHeader containing(long sample, FrameHeader first, long end) throws BadSampleException {
    FrameHeader low = first;
    FrameHeader high = new FrameHeader(file.size(), end, 0);
    while (sample - low.first > 2L * low.count && high.offset - low.offset > WINDOW_BYTES) {
      double share = (double) (sample - low.count - low.first) / (double) (high.first - low.first);
      long guess =
          low.offset
              + 1
              + (long) (Math.clamp(share, 0.02, 0.98) * (double) (high.offset - low.offset));
      Optional<FrameHeader> found = trusted(guess, high.offset);
      if (found.isPresent() && found.get().first <= sample) {
        low = found.get();
      } else {
        high = new FrameHeader(guess, found.orElse(high).first, 0);
      }
    }
    return walk(low, sample);
  }

  private FrameHeader walk(FrameHeader from, long sample) throws BadSampleException {
    FrameHeader frame = from;
    while (frame.end() <= sample) {
      Optional<FrameHeader> next = after(frame);
      if (next.isEmpty()) {
        break;
      }
      frame = next.get();
    }
    return frame;
  }

  /** Other bytes may look like a header by chance, but not like two in a row. */
  private Optional<FrameHeader> trusted(long from, long to) throws BadSampleException {
    Optional<FrameHeader> found = find(from, to, -1);
    for (int strays = 0; found.isPresent() && after(found.get()).isEmpty(); strays++) {
      if (strays == MAX_STRAY_HEADERS) {
        throw new BadSampleException("it is damaged: its frames are out of order");
      }
      found = find(found.get().offset + 1, to, -1);
    }
    return found;
  }

  /** Returns the first header in that stretch: any, or that of a frame which starts at a sample. */
  private Optional<FrameHeader> find(long from, long to, long firstSample)
      throws BadSampleException {
    for (long at = from; at < Math.min(to, file.size() - 5); ) {
      long windowEnd = windowStart + windowBytes;
      if (at < windowStart || (at + MAX_HEADER >= windowEnd && windowEnd < file.size())) {
        windowStart = at;
        windowBytes = file.read(at, window.asSlice(0, WINDOW_BYTES - MAX_HEADER));
        windowEnd = at + windowBytes;
      }
      int limit =
          (int)
              (Math.min(to, windowEnd < file.size() ? windowEnd - MAX_HEADER : file.size() - 5)
                  - windowStart);
      int place = nextSync((int) (at - windowStart), limit);
      if (place < limit) {
        Optional<FrameHeader> header =
            parse(place).filter(found -> firstSample < 0 || found.first == firstSample);
        if (header.isPresent()) {
          return header;
        }
      }
      at = windowStart + Math.min(place + 1, limit);
    }
    return Optional.empty();
  }

  /** Looks for 0xfff8 or 0xfff9, at eight places at a time. */
  private int nextSync(int from, int limit) {
    for (int place = from; place < limit; place += Long.BYTES) {
      long misses =
          ~window.get(JAVA_LONG_UNALIGNED, place)
              | ((window.get(JAVA_LONG_UNALIGNED, place + 1L) | ONES) ^ 0xf9f9f9f9f9f9f9f9L);
      long hits = (misses - ONES) & ~misses & 0x8080808080808080L;
      if (hits != 0) {
        return place + Long.numberOfTrailingZeros(hits) / Byte.SIZE;
      }
    }
    return limit;
  }

  private int byteAt(int place) {
    return Byte.toUnsignedInt(window.get(JAVA_BYTE, place));
  }

  private Optional<FrameHeader> parse(int place) {
    int sizeCode = byteAt(place + 2) >> 4;
    int rateCode = byteAt(place + 2) & 15;
    int own = (byteAt(place + 1) << 8) | (rateCode << 4) | (byteAt(place + 3) & 15);
    int lead = Integer.numberOfLeadingZeros(~byteAt(place + 4) << 24);
    if ((signature >= 0 && own != signature) || sizeCode == 0 || lead == 1 || lead > 7) {
      return Optional.empty();
    }
    long number = byteAt(place + 4) & (0x7f >> lead); // It is encoded as in UTF-8.
    int at = place + 5;
    for (int more = 1; more < lead; more++) {
      number = (number << 6) | (byteAt(at++) & 0x3f);
    }
    int count =
        switch (sizeCode) {
          case 1 -> 192;
          case 2, 3, 4, 5 -> 144 << sizeCode;
          case 6 -> byteAt(at) + 1;
          case 7 -> (byteAt(at) << 8) + byteAt(at + 1) + 1;
          default -> 1 << sizeCode;
        };
    at +=
        (sizeCode == 6 ? 1 : sizeCode == 7 ? 2 : 0) + (rateCode == 12 ? 1 : rateCode > 12 ? 2 : 0);
    if (at >= windowBytes || crc8(place, at + 1) != 0) {
      return Optional.empty();
    }
    signature = own;
    boolean countsSamples = (byteAt(place + 1) & 1) == 1 || info.getShort(0) != info.getShort(2);
    return Optional.of(
        new FrameHeader(windowStart + place, countsSamples ? number : number * usualCount, count));
  }

  private int crc8(int from, int to) {
    int crc = 0;
    for (int place = from; place < to; place++) {
      crc ^= byteAt(place);
      for (int bit = 0; bit < Byte.SIZE; bit++) {
        crc = (crc << 1) ^ ((crc >> 7) * 0x107);
      }
    }
    return crc;
  }
}
