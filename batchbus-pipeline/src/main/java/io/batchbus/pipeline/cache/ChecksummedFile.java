package io.batchbus.pipeline.cache;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.pipeline.storage.Digest;
import io.batchbus.pipeline.storage.LocalFiles;
import io.batchbus.pipeline.storage.ReadBuffer;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.file.CopyOption;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.HexFormat;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.ThreadLocalRandom;
import java.util.stream.Stream;
import java.util.zip.CRC32C;

/**
 * A cache file with a checksum. One that is torn or stale reads as absent.
 *
 * <pre>
 * | "BBCF" | u32 format | u32 CRC-32C of all that follows | 20 zeros | SHA-256 of its label | content |
 * </pre>
 *
 * <p>The label says what the file holds, and which version of that.
 */
final class ChecksummedFile {
  static final int HEADER_BYTES = 64;
  static final String UNFINISHED = ".part";

  private static final int MAGIC = 0x46434242;
  private static final int FORMAT = 1;
  private static final int CHECKED_FROM = 12;
  private static final int LABEL_AT = 32;

  private ChecksummedFile() {}

  private static byte[] hash(String text) {
    return Digest.sha256().digest(text.getBytes(UTF_8));
  }

  /** Returns a file name for any text. */
  static String nameFor(String text) {
    return HexFormat.of().formatHex(hash(text), 0, 16);
  }

  /** Returns the content, unless the file is torn or has another label. */
  static Optional<MemorySegment> read(Path file, String label, ReadBuffer buffer)
      throws IOException {
    try (FileChannel channel = FileChannel.open(file)) {
      long size = channel.size();
      if (size < HEADER_BYTES || size > Integer.MAX_VALUE - Byte.MAX_VALUE) {
        return Optional.empty();
      }
      MemorySegment all = LocalFiles.read(channel, 0, buffer.take(size).asSlice(0, size));
      if (all.byteSize() < size) {
        return Optional.empty();
      }
      MemorySegment content = all.asSlice(HEADER_BYTES);
      return Optional.of(content)
          .filter(_ -> header(label, List.of(content)).mismatch(all.asSlice(0, HEADER_BYTES)) < 0);
    }
  }

  /** Returns whether the file has that label. It checks no more than the header. */
  static boolean hasLabel(Path file, String label) throws IOException {
    try (FileChannel channel = FileChannel.open(file)) {
      MemorySegment wanted = MemorySegment.ofArray(hash(label));
      MemorySegment found = ReadBuffer.HEAP.take(wanted.byteSize());
      return LocalFiles.read(channel, LABEL_AT, found).mismatch(wanted) < 0;
    }
  }

  /** Others see the file only once it is complete. */
  static void write(Path file, String label, List<MemorySegment> content, CopyOption... how)
      throws IOException {
    String unique = Long.toHexString(ThreadLocalRandom.current().nextLong());
    Path part = file.resolveSibling(file.getFileName() + "." + unique + UNFINISHED);
    ByteBuffer[] buffers =
        Stream.concat(Stream.of(header(label, content)), content.stream())
            .map(MemorySegment::asByteBuffer)
            .toArray(ByteBuffer[]::new);
    try {
      try (FileChannel channel =
          FileChannel.open(part, StandardOpenOption.CREATE_NEW, StandardOpenOption.WRITE)) {
        for (long left = HEADER_BYTES + CacheEntry.sizeOf(content); left > 0; ) {
          left -= channel.write(buffers);
        }
      }
      Files.move(part, file, how);
    } catch (IOException e) {
      Files.deleteIfExists(part);
      throw e;
    }
  }

  private static MemorySegment header(String label, List<MemorySegment> content) {
    ByteBuffer header = ByteBuffer.allocate(HEADER_BYTES).order(ByteOrder.LITTLE_ENDIAN);
    header.put(LABEL_AT, hash(label));
    CRC32C checksum = new CRC32C();
    checksum.update(header.slice(CHECKED_FROM, HEADER_BYTES - CHECKED_FROM));
    content.forEach(piece -> checksum.update(piece.asByteBuffer()));
    return MemorySegment.ofBuffer(
        header.putInt(MAGIC).putInt(FORMAT).putInt((int) checksum.getValue()).clear());
  }
}
