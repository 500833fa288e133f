package io.batchbus.pipeline.image.decode;

import io.batchbus.source.BadSampleException;
import java.util.Optional;

/** WebP, through libwebp. An animation gives its first frame, on black. */
final class Webp {
  private static final int FIRST_CHUNK = 12;
  private static final int CHUNK_HEADER = 8;
  private static final int FRAME_HEADER = 16;

  /** How a lossless bitstream starts. libwebp decodes that into a picture of its own first. */
  private static final String LOSSLESS = "/";

  private Webp() {}

  static StoredImage open(FileBytes file, NativeCodecs codecs) throws BadSampleException {
    Optional<FileBytes> frame = chunk(file, FIRST_CHUNK, "ANMF");
    FileBytes holder = frame.orElse(file);
    int first = frame.isPresent() ? FRAME_HEADER : FIRST_CHUNK;
    FileBytes bitstream =
        chunk(holder, first, "VP8 ")
            .or(() -> chunk(holder, first, "VP8L"))
            .orElseThrow(() -> new BadSampleException("the WebP is cut off, or holds no picture"));
    codecs.describe(NativeCodecs.Guard.WEBP, bitstream);
    Region place =
        new Region(
            frame.isPresent() ? 2 * (int) holder.littleEndian(0, 3) : 0,
            frame.isPresent() ? 2 * (int) holder.littleEndian(3, 3) : 0,
            (int) codecs.imageWidth(),
            (int) codecs.imageHeight());
    Optional<FileBytes> canvas = chunk(file, FIRST_CHUNK, "VP8X");
    int width = canvas.map(header -> 1 + (int) header.littleEndian(4, 3)).orElse(place.width());
    int height = canvas.map(header -> 1 + (int) header.littleEndian(7, 3)).orElse(place.height());
    boolean covers = place.equals(new Region(0, 0, width, height));
    if (place.left() + place.width() > width
        || place.top() + place.height() > height
        || (!covers && frame.isEmpty())) {
      throw new BadSampleException("the WebP's headers disagree about its size");
    }
    return StoredImage.ofPixels(
        width,
        height,
        chunk(file, FIRST_CHUNK, "EXIF").map(Orientation::fromExif).orElse(Orientation.UPRIGHT),
        bitstream.has(0, LOSSLESS) ? Pixels.bytesOf(place.width(), place.height()) : 0,
        (region, scratch) -> {
          Pixels whole = Pixels.in(scratch, width, height);
          if (!covers) {
            whole.part(region).fill(0);
          }
          codecs.decode(
              NativeCodecs.Guard.WEBP, bitstream, width, height, place, whole.part(place));
          return whole.part(region);
        });
  }

  /** Returns the body of the first whole chunk of that type. */
  private static Optional<FileBytes> chunk(FileBytes holder, long first, String type) {
    for (long at = first; at + CHUNK_HEADER <= holder.size(); ) {
      long length = holder.littleEndian(at + 4, 4);
      if (holder.has(at, type) && at + CHUNK_HEADER + length <= holder.size()) {
        return Optional.of(holder.slice(at + CHUNK_HEADER, length));
      }
      at += CHUNK_HEADER + length + (length & 1);
    }
    return Optional.empty();
  }
}
