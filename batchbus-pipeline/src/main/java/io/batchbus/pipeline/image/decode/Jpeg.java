package io.batchbus.pipeline.image.decode;

import io.batchbus.pipeline.cache.SeekIndexes;
import io.batchbus.pipeline.cache.SeekIndexes.Fingerprint;
import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.source.BadSampleException;
import java.lang.foreign.MemorySegment;
import java.util.Optional;
import java.util.zip.CRC32C;

/** JPEG. The usual kinds are decoded to planes, and only as far as a region needs. */
final class Jpeg implements StoredImage.PlaneDecoder {
  private static final int APP1 = 0xe1;
  private static final int START_OF_SCAN = 0xda;
  private static final int END_OF_IMAGE = 0xd9;

  /** Closer points of a seek index gain nothing. */
  private static final int MIN_PIXELS_FOR_A_POINT = 256;

  private final NativeCodecs.JpegFile file;
  private final Planes.Sampling sampling;
  private final Optional<SeekIndex> index;
  private final NativeCodecs codecs;

  private Jpeg(
      NativeCodecs.JpegFile file,
      Planes.Sampling sampling,
      Optional<SeekIndex> index,
      NativeCodecs codecs) {
    this.file = file;
    this.sampling = sampling;
    this.index = index;
    this.codecs = codecs;
  }

  static StoredImage open(FileBytes file, Optional<SeekIndex> index, NativeCodecs codecs)
      throws BadSampleException {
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
    NativeCodecs.JpegFile whole =
        new NativeCodecs.JpegFile(hasEnd ? file : withoutPadding(file), hasEnd, width, height);
    boolean isSane =
        Math.min(width, height) > 0 && (long) width * height <= ImageDecoder.MAX_PIXELS;
    Optional<Planes.Sampling> sampling = isSane ? codecs.samplingOf(whole) : Optional.empty();
    return new StoredImage(
        width,
        height,
        exif == null ? Orientation.UPRIGHT : Orientation.fromExif(exif),
        libraryBytes(file, frame, at, (long) width * height),
        sampling.isPresent()
            ? new Jpeg(whole, sampling.get(), index, codecs)
            : anyKind(whole, codecs));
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

  @Override
  public Planes.Sampling sampling() {
    return sampling;
  }

  @Override
  public Planes decode(Region region, ReadBuffer scratch) throws BadSampleException {
    Planes planes = Planes.around(region, file.width(), file.height(), sampling);
    planes = planes.in(scratch.take(planes.bytes()));
    boolean isWhole = region.width() == file.width() && region.height() == file.height();
    if (index.isEmpty() || isWhole || !file.hasEnd()) {
      codecs.decodePlanes(file, region, planes, MemorySegment.NULL, false);
      return planes;
    }
    SeekIndexes all = index.get().all();
    CRC32C checksum = new CRC32C();
    checksum.update(file.bytes().memory().asByteBuffer());
    Fingerprint version = new Fingerprint((int) file.bytes().size(), (int) checksum.getValue());
    Optional<MemorySegment> known = all.find(index.get().sample(), version);
    MemorySegment points = known.orElseGet(() -> codecs.newPoints(pointBytes(all)));
    if (codecs.decodePlanes(file, region, planes, points, known.isPresent())
        && known.isEmpty()
        && points.byteSize() > 0) {
      all.put(index.get().sample(), version, points);
    }
    return planes;
  }

  private long pointBytes(SeekIndexes all) {
    long useful = (long) file.width() * file.height() / MIN_PIXELS_FOR_A_POINT * Long.BYTES;
    return Math.min(useful, all.roomFor(file.bytes().size()));
  }

  private static StoredImage.RegionDecoder anyKind(
      NativeCodecs.JpegFile file, NativeCodecs codecs) {
    return (region, scratch) -> {
      Pixels pixels = Pixels.in(scratch, region.width(), region.height());
      codecs.decodeJpeg(file, region, pixels);
      if (codecs.decodedCmyk()) {
        inksToRgb(pixels);
      }
      return pixels;
    };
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
