package io.batchbus.pipeline.image.decode;

import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.source.BadSampleException;

/** JPEG, through libjpeg-turbo. Only the wanted region is transformed and converted. */
final class Jpeg {
  private static final int APP1 = 0xe1;
  private static final int START_OF_SCAN = 0xda;
  private static final int END_OF_IMAGE = 0xd9;

  /** libjpeg smooths chroma as if the image ended at the region, so the region is made wider. */
  private static final int MARGIN = 4;

  /** libjpeg moves a region's left edge back to a multiple of at most this. */
  private static final int MAX_BLOCK_WIDTH = 32;

  private Jpeg() {}

  static StoredImage open(FileBytes file, NativeCodecs codecs) throws BadSampleException {
    long frame = -1;
    FileBytes exif = null;
    long at = nextMarker(file, 2);
    for (int marker; (marker = file.u8(at + 1)) != START_OF_SCAN; ) {
      long length = file.bigEndian(at + 2, 2);
      if (isFrameHeader(marker) && frame < 0) {
        frame = at;
      } else if (marker == APP1 && exif == null && file.has(at + 4, "Exif\0\0")) {
        exif = file.slice(at + 4, length - 2);
      }
      at = nextMarker(file, at + 2 + length);
    }
    if (frame < 0) {
      throw new BadSampleException("the JPEG has no frame header");
    }
    boolean hasEnd = hasEndMarker(file, at);
    int height = (int) file.bigEndian(frame + 5, 2);
    int width = (int) file.bigEndian(frame + 7, 2);
    return new StoredImage(
        width,
        height,
        exif == null ? Orientation.UPRIGHT : Orientation.fromExif(exif),
        libraryBytes(file, frame, at, (long) width * height),
        (region, scratch) -> decode(file, hasEnd, width, height, region, scratch, codecs));
  }

  /** Returns the next marker that has a length. Like libjpeg, it passes over stray bytes. */
  private static long nextMarker(FileBytes file, long from) {
    long at = from;
    while (file.u8(at) != 0xff || !hasLength(file.u8(at + 1))) {
      at++;
    }
    return at;
  }

  private static boolean hasLength(int marker) {
    return marker >= 0xc0 && marker != 0xff && (marker < 0xd0 || marker > END_OF_IMAGE);
  }

  private static boolean isFrameHeader(int marker) {
    return marker <= 0xcf && marker != 0xc4 && marker != 0xc8 && marker != 0xcc;
  }

  /** One scan needs a copy of its data. Several need two bytes for each sample of the picture. */
  private static long libraryBytes(FileBytes file, long frame, long firstScan, long pixels) {
    int components = file.u8(frame + 9);
    boolean isProgressive = (file.u8(frame + 1) & 3) == 2;
    if (!isProgressive && file.u8(firstScan + 4) == components) {
      return file.size();
    }
    int blocks = 0;
    int most = 1;
    for (int i = 0; i < components; i++) {
      int sampling = file.u8(frame + 11 + 3L * i);
      int own = (sampling >> 4) * (sampling & 15);
      blocks += own;
      most = Math.max(most, own);
    }
    return Short.BYTES * pixels * blocks / most;
  }

  private static boolean hasEndMarker(FileBytes file, long firstScan) {
    for (long at = file.size() - 2; at > firstScan; at--) {
      if (file.u8(at) == 0xff && file.u8(at + 1) == END_OF_IMAGE) {
        return true;
      }
    }
    return false;
  }

  /** Zeros would decode as pixels, and so hide a cut. One that follows 0xff is only its escape. */
  private static FileBytes withoutPadding(FileBytes file) {
    long end = file.size();
    while (file.u8(end - 1) == 0 && file.u8(end - 2) != 0xff) {
      end--;
    }
    return file.slice(0, end);
  }

  private static Pixels decode(
      FileBytes file,
      boolean hasEnd,
      int width,
      int height,
      Region region,
      ReadBuffer scratch,
      NativeCodecs codecs)
      throws BadSampleException {
    int left = Math.max(0, region.left() - MARGIN);
    int right = Math.min(width, region.left() + region.width() + MARGIN);
    Region wider = new Region(left, region.top(), right - left, region.height());
    Pixels target = Pixels.in(scratch, wider.width() + MAX_BLOCK_WIDTH, wider.height());
    if (hasEnd) {
      codecs.decode(NativeCodecs.Guard.JPEG, file, width, height, wider, target);
    } else {
      try {
        codecs.decodeUnendedJpeg(withoutPadding(file), width, height, wider, target);
      } catch (BadSampleException e) {
        throw new BadSampleException("the JPEG is cut off", e);
      }
    }
    Pixels pixels =
        new Pixels(
            target.memory(),
            target.offset(region.left() - codecs.decodedLeft(), 0),
            (long) codecs.decodedWidth() * Pixels.PIXEL_BYTES,
            region.width(),
            region.height());
    if (codecs.decodedCmyk()) {
      inksToRgb(pixels);
    }
    return pixels;
  }

  /** JPEG files hold inks inverted, as Photoshop writes them: 255 is no ink. */
  private static void inksToRgb(Pixels pixels) {
    for (int y = 0; y < pixels.height(); y++) {
      for (int x = 0; x < pixels.width(); x++) {
        int inks = pixels.get(x, y);
        int rgb = 0;
        for (int shift = 0; shift < 24; shift += 8) {
          rgb |= ((((inks >>> shift) & 0xff) * (inks >>> 24) + 127) / 255) << shift;
        }
        pixels.set(x, y, rgb);
      }
    }
  }
}
