package io.batchbus.parquet;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.SplittableRandom;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.xerial.snappy.Snappy;

/** No writer at hand copies from over 64 KiB back, so these streams are made element by element. */
class SnappyContentTest {
  private static final int SIZE = 1 << 18;
  private static final byte[] SIZE_AS_VARINT = {(byte) 0x80, (byte) 0x80, 0x10};

  private static byte[] stream(SplittableRandom random, int reach) {
    ByteBuffer stream = ByteBuffer.allocate(6 * SIZE).order(ByteOrder.LITTLE_ENDIAN);
    stream.put(SIZE_AS_VARINT);
    for (int made = 0, length; made < SIZE; made += length) {
      length = Math.min(SIZE - made, random.nextInt(4, 12));
      int distance = made == 0 ? 0 : random.nextInt(1, Math.min(made, reach) + 1);
      if (made == 0 || length < 4 || random.nextInt(8) == 0) {
        length = Math.min(SIZE - made, random.nextInt(1, random.nextBoolean() ? 61 : 2000));
        if (length <= 60) {
          stream.put((byte) ((length - 1) << 2));
        } else {
          stream.put((byte) (61 << 2)).putShort((short) (length - 1));
        }
        byte[] literal = new byte[length];
        random.nextBytes(literal);
        stream.put(literal);
      } else if (distance < 2048) {
        stream.put((byte) (((distance >> 8) << 5) | ((length - 4) << 2) | 1)).put((byte) distance);
      } else if (distance < 65_536) {
        stream.put((byte) (((length - 1) << 2) | 2)).putShort((short) distance);
      } else {
        stream.put((byte) (((length - 1) << 2) | 3)).putInt(distance);
      }
    }
    return Arrays.copyOf(stream.array(), stream.position());
  }

  /** Returns whether the stream was read in several blocks. */
  private static boolean compare(byte[] stream, Path file, SplittableRandom random)
      throws IOException {
    try (FileChannel channel = FileChannel.open(Files.write(file, stream))) {
      ByteSource source = ByteSource.of(channel);
      SnappyContent content =
          new SnappyContent(source, new PageContent.Stored(0, stream.length), SIZE);
      int offset = random.nextInt(SIZE);
      int count = random.nextInt(SIZE - offset + 1);
      byte[] part = content.bytesAt(source, offset, count);
      assertArrayEquals(
          Arrays.copyOfRange(Snappy.uncompress(stream), offset, offset + count), part);
      return content.largestBlock() < SIZE / 2;
    }
  }

  @Test
  void anyPartIsWhatTheLibraryUnpacksHoweverFarCopiesReach(@TempDir Path folder)
      throws IOException {
    SplittableRandom random = new SplittableRandom(1);
    for (int trial = 0; trial < 30; trial++) {
      assertTrue(compare(stream(random, 100), folder.resolve("near"), random));
      assertFalse(compare(stream(random, SIZE), folder.resolve("far"), random));
      compare(stream(random, 3000), folder.resolve("between"), random);
    }
  }

  @Test
  void aChangedStreamIsRefusedOnlyIfTheLibraryRefusesIt(@TempDir Path folder) throws IOException {
    SplittableRandom random = new SplittableRandom(2);
    byte[] whole = stream(random, 100);
    for (int trial = 0; trial < 300; trial++) {
      byte[] changed = whole.clone();
      changed[random.nextInt(SIZE_AS_VARINT.length, changed.length)] = (byte) random.nextInt();
      try {
        compare(changed, folder.resolve("changed"), random);
      } catch (IOException e) {
        assertFalse(Snappy.isValidCompressedBuffer(changed));
      }
    }
  }
}
