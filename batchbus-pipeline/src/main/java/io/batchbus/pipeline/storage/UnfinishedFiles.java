package io.batchbus.pipeline.storage;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.regex.Pattern;
import java.util.zip.GZIPInputStream;

/**
 * Tells which local files are still being written, as of when it is made: those that a process of
 * this user has open for writing, and recent ones that lack the end which their format must have.
 */
public final class UnfinishedFiles {
  /** A file that has been left cut off for this long is taken, and then reported as bad. */
  private static final Duration PATIENCE = Duration.ofMinutes(10);

  private static final int HEAD_BYTES = 512;
  private static final int TAIL_BYTES = 1024;
  private static final int MAX_SEARCHED_BYTES = 64 << 20;
  private static final Pattern WRITING = Pattern.compile("(?m)^flags:\\s*\\d*[12]$");

  private final Instant longAgo = Instant.now().minus(PATIENCE);
  private final Map<Path, List<Path>> descriptors = openFiles();
  private final Map<Path, Boolean> isFolderRecent = new HashMap<>();

  public boolean contains(Path file) {
    if (descriptors.getOrDefault(file, List.of()).stream()
        .anyMatch(UnfinishedFiles::isForWriting)) {
      return true;
    }
    try {
      return isFolderRecent.computeIfAbsent(
              Objects.requireNonNull(file.getParent()), this::isRecent)
          && isRecent(file)
          && isCutOff(file);
    } catch (EOFException e) {
      return true;
    } catch (IOException e) {
      return false; // Whoever reads it will name the cause.
    }
  }

  private boolean isRecent(Path path) {
    return !FileStamp.isSettledBefore(path, longAgo);
  }

  private static Map<Path, List<Path>> openFiles() {
    Map<Path, List<Path>> byFile = new HashMap<>();
    for (String process : namesIn(Path.of("/proc"))) {
      Path folder = Path.of("/proc", process);
      for (String number :
          process.matches("\\d+") ? namesIn(folder.resolve("fd")) : new String[0]) {
        try {
          Path file = Files.readSymbolicLink(folder.resolve("fd").resolve(number));
          byFile
              .computeIfAbsent(file, _ -> new ArrayList<>())
              .add(folder.resolve("fdinfo").resolve(number));
        } catch (IOException _) {
          // It has been closed, or is another user's.
        }
      }
    }
    return byFile;
  }

  private static String[] namesIn(Path folder) {
    return Objects.requireNonNullElse(folder.toFile().list(), new String[0]);
  }

  private static boolean isForWriting(Path info) {
    try {
      return WRITING.matcher(Files.readString(info, ISO_8859_1)).find();
    } catch (IOException e) {
      return false;
    }
  }

  private static boolean isCutOff(Path file) throws IOException {
    try (FileChannel channel = FileChannel.open(file)) {
      long size = channel.size();
      String head = text(channel, 0, HEAD_BYTES);
      String tail = text(channel, Math.max(0, size - TAIL_BYTES), TAIL_BYTES);
      if (head.startsWith("\377\330\377")) {
        return !tail.endsWith("\377\331")
            && size < MAX_SEARCHED_BYTES
            && !hasJpegEnd(text(channel, 0, (int) size));
      }
      if (head.startsWith("\211PNG")) {
        return !tail.contains("IEND")
            && size < MAX_SEARCHED_BYTES
            && !text(channel, 0, (int) size).contains("IEND");
      }
      if (head.startsWith("RIFF")
          && size >= 8) { // A WAV file that was piped has a size of 0 or -1.
        return ByteBuffer.wrap(head.getBytes(ISO_8859_1)).order(ByteOrder.LITTLE_ENDIAN).getInt(4)
            > size - 8;
      }
      if (head.startsWith("\037\213")) {
        try (InputStream content = new GZIPInputStream(Files.newInputStream(file), 1 << 16)) {
          content.transferTo(OutputStream.nullOutputStream());
          return false;
        }
      }
      return switch (FileNames.suffix(file.toString())) {
        case "tar" -> size % HEAD_BYTES != 0 || !tail.equals("\0".repeat(TAIL_BYTES));
        case "parquet" -> size < 12 || !tail.endsWith("PAR1");
        case "arrow" -> !tail.endsWith("ARROW1") && !tail.endsWith("\377\377\377\377\0\0\0\0");
        default -> size < 12;
      };
    }
  }

  /**
   * A thumbnail in a header has an end of its own, and a camera may add data after the picture's.
   */
  private static boolean hasJpegEnd(String file) {
    int at = 2;
    while (at + 4 <= file.length() && file.charAt(at + 1) != 0xda) {
      at += 2 + (file.charAt(at + 2) << Byte.SIZE | file.charAt(at + 3));
    }
    return file.indexOf("\377\331", at) >= 0;
  }

  private static String text(FileChannel channel, long from, int bytes) throws IOException {
    MemorySegment read = LocalFiles.read(channel, from, MemorySegment.ofArray(new byte[bytes]));
    return ISO_8859_1.decode(read.asByteBuffer()).toString();
  }
}
