package io.batchbus.pipeline.image;

import static java.lang.foreign.ValueLayout.JAVA_INT_UNALIGNED;

import io.batchbus.pipeline.image.decode.ImageDecoder;
import io.batchbus.pipeline.image.decode.Orientation;
import io.batchbus.pipeline.image.decode.Picture;
import io.batchbus.pipeline.image.decode.Pixels;
import io.batchbus.pipeline.image.decode.Planes;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.ByteOrder;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;

/**
 * The parts that stand for an image's file in the decoded cache. {@code docs/caches.md} has the
 * format. No file's suffix has a slash.
 */
final class DecodedEntry {
  private static final String PIXELS = "/pixels";
  private static final String PLANES = "/planes";
  private static final String SIZE = "/size";
  private static final int VERSION = 2;
  private static final ValueLayout.OfInt NUMBER =
      JAVA_INT_UNALIGNED.withOrder(ByteOrder.LITTLE_ENDIAN);

  private DecodedEntry() {}

  static Map<String, MemorySegment> of(Pixels upright) {
    long bytes = Pixels.bytesOf(upright.width(), upright.height());
    return Map.of(
        PIXELS,
        upright.memory().asSlice(0, bytes),
        SIZE,
        packed(upright.width(), upright.height(), VERSION));
  }

  static Map<String, MemorySegment> of(Planes all, Orientation turn) {
    int flags = (turn.transposed() ? 1 : 0) | (turn.mirrorsX() ? 2 : 0) | (turn.mirrorsY() ? 4 : 0);
    Planes.Sampling sampling = all.sampling();
    return Map.of(
        PLANES,
        all.memory(),
        SIZE,
        packed(all.width(), all.height(), VERSION, sampling.across(), sampling.down(), flags));
  }

  /**
   * Returns nothing for a large picture of version 1, which a JPEG's planes may have to replace.
   */
  static Optional<Picture> open(Map<String, MemorySegment> parts, ImageDecoder decoder) {
    int[] numbers = Objects.requireNonNull(parts.get(SIZE)).toArray(NUMBER);
    int width = numbers[0];
    int height = numbers[1];
    if (numbers.length == 2
        ? (long) width * height >= Picture.MIN_PIXELS_TO_REDUCE
        : numbers[2] != VERSION) {
      return Optional.empty();
    }
    MemorySegment pixels = parts.get(PIXELS);
    if (pixels != null) {
      long rowBytes = (long) width * Pixels.PIXEL_BYTES;
      return Optional.of(decoder.open(new Pixels(pixels, 0, rowBytes, width, height)));
    }
    Planes.Sampling sampling = new Planes.Sampling(numbers[3], numbers[4]);
    Planes all = Planes.whole(Objects.requireNonNull(parts.get(PLANES)), width, height, sampling);
    int flags = numbers[5];
    return Optional.of(
        decoder.open(all, new Orientation((flags & 1) != 0, (flags & 2) != 0, (flags & 4) != 0)));
  }

  private static MemorySegment packed(int... numbers) {
    MemorySegment memory = MemorySegment.ofArray(new byte[numbers.length * Integer.BYTES]);
    MemorySegment.copy(numbers, 0, memory, NUMBER, 0, numbers.length);
    return memory;
  }
}
