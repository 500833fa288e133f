package io.batchbus.ffmpeg;

import io.batchbus.pipeline.codec.SampleFile;
import io.batchbus.source.BadSampleException;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Tells from a container's own sizes whether it is cut off. FFmpeg would just end early. */
final class Containers {
  private static final int MAX_CHUNKS = 100_000;
  private static final int MAX_OGG_PAGE = 65_307;
  private static final int OGG_HEADER = 27;
  private static final int SPHERE_HEADER = 1024;
  private static final int TS_PACKET = 188;

  /** What programs write for a size when they cannot go back to mend it. */
  private static final long LEAST_UNSET_SIZE = 0x7fff0000L;

  private static final int[] MPEG_1_KBITS = {
    0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0
  };
  private static final int[] MPEG_2_KBITS = {
    0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0
  };

  private Containers() {}

  static BadSampleException cutOff() {
    return new BadSampleException("the file is cut off");
  }

  static void requireWhole(SampleFile file) throws BadSampleException {
    String head = text(file.read(0, 12));
    boolean isWhole = true;
    if (head.startsWith("RIFF") && head.startsWith("AVI ", 8)) {
      isWhole = fits(file, 8, sizeAt(file, 4, ByteOrder.LITTLE_ENDIAN));
    } else if (head.startsWith("RIFF")) {
      isWhole = hasWholeChunk(file, "data", ByteOrder.LITTLE_ENDIAN);
    } else if (head.startsWith("RF64") && text(file.read(12, 4)).equals("ds64")) {
      isWhole = longAt(file, 20, ByteOrder.LITTLE_ENDIAN) <= file.size() - 8;
    } else if (head.startsWith("riff")) { // Wave64
      long size = longAt(file, 16, ByteOrder.LITTLE_ENDIAN);
      isWhole = size == Long.MAX_VALUE || size <= file.size();
    } else if (head.startsWith(".snd")) {
      long start = sizeAt(file, 4, ByteOrder.BIG_ENDIAN);
      isWhole = fits(file, start, sizeAt(file, 8, ByteOrder.BIG_ENDIAN));
    } else if (head.startsWith("caff")) {
      isWhole = hasWholeCafChunks(file);
    } else if (head.startsWith("NIST_1A")) {
      isWhole = hasAllSphereSamples(file);
    } else if (head.startsWith("FORM")) {
      isWhole = hasWholeChunk(file, "SSND", ByteOrder.BIG_ENDIAN);
    } else if (head.startsWith("OggS")) {
      isWhole = hasWholeLastPage(file);
    } else if (head.startsWith("ftyp", 4)) {
      isWhole = hasWholeBoxes(file);
    } else if (head.startsWith("\032E\337\243")) {
      isWhole = hasWholeSegment(file);
    } else { // MPEG-TS, in which camcorders put four bytes before each packet.
      isWhole = hasWholePackets(file, 0) && hasWholePackets(file, 4);
    }
    if (!isWhole) {
      throw cutOff();
    }
  }

  static String text(ByteBuffer bytes) {
    return StandardCharsets.ISO_8859_1.decode(bytes).toString();
  }

  private static long sizeAt(SampleFile file, long at, ByteOrder order) throws BadSampleException {
    ByteBuffer size = file.read(at, Integer.BYTES).order(order);
    if (size.remaining() < Integer.BYTES) {
      throw cutOff();
    }
    return Integer.toUnsignedLong(size.getInt());
  }

  private static long longAt(SampleFile file, long at, ByteOrder order) throws BadSampleException {
    long first = sizeAt(file, at, order);
    long second = sizeAt(file, at + Integer.BYTES, order);
    return order == ByteOrder.BIG_ENDIAN ? (first << 32) | second : (second << 32) | first;
  }

  private static boolean fits(SampleFile file, long start, long size) {
    return size >= LEAST_UNSET_SIZE || start + size <= file.size();
  }

  private static boolean hasWholeChunk(SampleFile file, String name, ByteOrder order)
      throws BadSampleException {
    long at = 12;
    for (int count = 0; count < MAX_CHUNKS && at + 8 <= file.size(); count++) {
      long size = sizeAt(file, at + 4, order);
      if (text(file.read(at, 4)).equals(name)) {
        return fits(file, at + 8, size);
      }
      at += 8 + size + size % 2;
    }
    return true;
  }

  private static boolean hasWholeCafChunks(SampleFile file) throws BadSampleException {
    long at = 8;
    for (int count = 0; count < MAX_CHUNKS && at + 12 <= file.size(); count++) {
      long size = longAt(file, at + 4, ByteOrder.BIG_ENDIAN);
      if (size < 0 || size > file.size() - at - 12) {
        return size < 0; // The sound then goes on to the end.
      }
      at += 12 + size;
    }
    return true;
  }

  /** The header is lines of text. It does not tell the size of sound that Shorten has packed. */
  private static boolean hasAllSphereSamples(SampleFile file) throws BadSampleException {
    String header = text(file.read(0, SPHERE_HEADER));
    double bytes = 1;
    for (String field : List.of("sample_count", "channel_count", "sample_n_bytes")) {
      Matcher number = Pattern.compile(field + " -\\w+ (\\d+)").matcher(header);
      bytes *= number.find() ? Double.parseDouble(number.group(1)) : 1;
    }
    return header.contains("embedded-") || SPHERE_HEADER + bytes <= (double) file.size();
  }

  /** Returns false only if it starts with three packets, and ends within one. */
  private static boolean hasWholePackets(SampleFile file, int prefix) throws BadSampleException {
    int size = prefix + TS_PACKET;
    String head = text(file.read(prefix, 3 * size));
    return file.size() % size == 0
        || !(head.startsWith("G") && head.startsWith("G", size) && head.startsWith("G", 2 * size));
  }

  private static boolean hasWholeLastPage(SampleFile file) throws BadSampleException {
    String tail = text(file.read(Math.max(0, file.size() - MAX_OGG_PAGE), MAX_OGG_PAGE));
    int page = tail.lastIndexOf("OggS\0");
    if (page < 0) {
      return true;
    }
    int lacing = page + OGG_HEADER;
    int body = lacing > tail.length() ? lacing : lacing + tail.charAt(lacing - 1);
    return body <= tail.length()
        && body + tail.substring(lacing, body).chars().sum() <= tail.length();
  }

  /** Only a box that matters counts: cameras leave other bytes at the end. */
  private static boolean hasWholeBoxes(SampleFile file) throws BadSampleException {
    long at = 0;
    for (int count = 0; count < MAX_CHUNKS && at + 16 <= file.size(); count++) {
      ByteBuffer box = file.read(at, 16);
      long size = box.getInt(0) == 1 ? box.getLong(8) : Integer.toUnsignedLong(box.getInt(0));
      if (size < 8 || size > file.size() - at) {
        return size < 8 || !List.of("mdat", "moov", "moof").contains(text(box.slice(4, 4)));
      }
      at += size;
    }
    return true;
  }

  /** Matroska has a header and then a segment, each with an id of four bytes and a size. */
  private static boolean hasWholeSegment(SampleFile file) throws BadSampleException {
    long at = 0;
    for (int element = 0; element < 2; element++) {
      ByteBuffer bytes = file.read(at + 4, Long.BYTES);
      if (bytes.remaining() < Long.BYTES) {
        return false;
      }
      int length = Math.min(Long.BYTES, Long.numberOfLeadingZeros(bytes.getLong(0)) + 1);
      long unknown = (1L << (7 * length)) - 1;
      long size = (bytes.getLong(0) >>> (Long.SIZE - Byte.SIZE * length)) & unknown;
      at += 4 + length + (size == unknown ? 0 : size);
    }
    return at <= file.size();
  }

  /** Returns whether a packet starts as a frame of MPEG layer III, and is shorter than that. */
  static boolean isPartOfMp3Frame(MemorySegment packet, int rate) {
    int header = packet.byteSize() < Integer.BYTES ? 0 : packet.asByteBuffer().getInt();
    if ((header & 0xffe60000) != 0xffe20000 || rate < 1) {
      return false;
    }
    boolean isMpeg1 = ((header >> 19) & 3) == 3;
    int kbits = (isMpeg1 ? MPEG_1_KBITS : MPEG_2_KBITS)[(header >> 12) & 15];
    return packet.byteSize() < (isMpeg1 ? 144_000 : 72_000) * kbits / rate;
  }
}
