package io.batchbus.pipeline.image.decode;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.batchbus.pipeline.cache.SeekIndexes;
import io.batchbus.source.BadSampleException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.EnumMap;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;

/**
 * One thread's calls to the C wrappers (guards) of {@code src/main/c}.
 *
 * <pre>
 * struct request:
 *   0 file   8 file_bytes   16 pixels   24 image_width   28 image_height
 *  32 left  36 top  40 width  44 height   48 orientation   52 cmyk   56 unended
 *  64 library_bytes   72 planes   80 planes_top   84 planes_rows   88 across   92 down
 *  96 has_planes   100 reduction   104 has_points   108 max_lanes   112 points
 * 120 point_count   128 message[256]
 * </pre>
 */
final class NativeCodecs {
  enum Guard {
    JPEG,
    JPEG_PLANES,
    PLANES,
    PNG,
    TIFF,
    WEBP
  }

  record JpegFile(FileBytes bytes, boolean hasEnd, int width, int height) {}

  private static final int FILE = 0;
  private static final int FILE_BYTES = 8;
  private static final int PIXELS = 16;
  private static final int IMAGE_WIDTH = 24;
  private static final int IMAGE_HEIGHT = 28;
  private static final int LEFT = 32;
  private static final int TOP = 36;
  private static final int WIDTH = 40;
  private static final int HEIGHT = 44;
  private static final int ORIENTATION = 48;
  private static final int CMYK = 52;
  private static final int UNENDED = 56;
  private static final int LIBRARY_BYTES = 64;
  private static final int PLANES = 72;
  private static final int PLANES_TOP = 80;
  private static final int PLANES_ROWS = 84;
  private static final int ACROSS = 88;
  private static final int DOWN = 92;
  private static final int HAS_PLANES = 96;
  private static final int REDUCTION = 100;
  private static final int HAS_POINTS = 104;
  private static final int POINTS = 112;
  private static final int POINT_COUNT = 120;
  private static final int MESSAGE = 128;
  private static final int REQUEST_BYTES = MESSAGE + 256;

  private final MemorySegment request = Arena.ofAuto().allocate(REQUEST_BYTES, Long.BYTES);
  private final MemorySegment points =
      Arena.ofAuto().allocate(SeekIndexes.MAX_INDEX_BYTES, Long.BYTES);
  private final Map<Guard, MemorySegment> functions = new EnumMap<>(Guard.class);

  NativeCodecs() {
    for (Guard guard : Guard.values()) {
      functions.put(guard, NativeLibrary.function(guard.name().toLowerCase(Locale.ROOT)));
    }
  }

  /** Has a guard read the header alone. */
  void describe(Guard guard, FileBytes file) throws BadSampleException {
    request.fill((byte) 0);
    call(guard, file);
  }

  /** Has a guard decode a region of an image of that size into the target. */
  void decode(Guard guard, FileBytes file, int width, int height, Region region, Pixels target)
      throws BadSampleException {
    prepare(width, height, region, target.address());
    call(guard, file);
  }

  /** Returns which planes it has, unless it is of a kind that is decoded straight to pixels. */
  Optional<Planes.Sampling> samplingOf(JpegFile file) throws BadSampleException {
    prepare(file.width, file.height, new Region(0, 0, 0, 0), 0);
    call(Guard.JPEG_PLANES, file);
    return request.get(JAVA_INT, HAS_PLANES) == 0
        ? Optional.empty()
        : Optional.of(
            new Planes.Sampling(request.get(JAVA_INT, ACROSS), request.get(JAVA_INT, DOWN)));
  }

  void decodeJpeg(JpegFile file, Region region, Pixels target) throws BadSampleException {
    prepare(file.width, file.height, region, target.address());
    call(Guard.JPEG, file);
  }

  /** Returns memory for a seek index, which lasts until the next call. */
  MemorySegment newPoints(long bytes) {
    return points.asSlice(0, bytes);
  }

  /** Returns whether the points are now the file's seek index. */
  boolean decodePlanes(
      JpegFile file, Region region, Planes target, MemorySegment index, boolean isKnown)
      throws BadSampleException {
    prepare(region, target, 0);
    request.set(JAVA_INT, HAS_POINTS, isKnown ? 1 : 0);
    request.set(JAVA_LONG, POINTS, index.address());
    request.set(JAVA_LONG, POINT_COUNT, index.byteSize() / Long.BYTES);
    call(Guard.JPEG_PLANES, file);
    return request.get(JAVA_INT, HAS_POINTS) != 0;
  }

  /** The region counts in reduced pixels. */
  void convert(Planes planes, Region region, int reduction, Pixels target) {
    prepare(region, planes, target.address());
    request.set(JAVA_INT, REDUCTION, reduction);
    var _ = run(Guard.PLANES);
  }

  private void prepare(Region region, Planes planes, long pixels) {
    prepare(planes.width(), planes.height(), region, pixels);
    request.set(JAVA_LONG, PLANES, planes.memory().address());
    request.set(JAVA_INT, PLANES_TOP, planes.top());
    request.set(JAVA_INT, PLANES_ROWS, planes.rows());
    request.set(JAVA_INT, ACROSS, planes.sampling().across());
    request.set(JAVA_INT, DOWN, planes.sampling().down());
  }

  private void prepare(int width, int height, Region region, long pixels) {
    request.fill((byte) 0);
    request.set(JAVA_LONG, PIXELS, pixels);
    request.set(JAVA_INT, IMAGE_WIDTH, width);
    request.set(JAVA_INT, IMAGE_HEIGHT, height);
    request.set(JAVA_INT, LEFT, region.left());
    request.set(JAVA_INT, TOP, region.top());
    request.set(JAVA_INT, WIDTH, region.width());
    request.set(JAVA_INT, HEIGHT, region.height());
  }

  /** Returns an image that a guard decodes whole, whichever region is wanted. */
  StoredImage wholeImage(
      Guard guard,
      FileBytes file,
      long width,
      long height,
      Orientation orientation,
      long libraryBytes) {
    StoredImage.RegionDecoder decoder =
        (region, scratch) -> {
          Region all = new Region(0, 0, (int) width, (int) height);
          Pixels whole = Pixels.in(scratch, all.width(), all.height());
          decode(guard, file, all.width(), all.height(), all, whole);
          return whole.part(region);
        };
    return new StoredImage(width, height, orientation, libraryBytes, decoder);
  }

  /** One without an end marker is refused unless it holds the whole picture. */
  private void call(Guard guard, JpegFile file) throws BadSampleException {
    request.set(JAVA_INT, UNENDED, file.hasEnd ? 0 : 1);
    try {
      call(guard, file.bytes);
    } catch (BadSampleException e) {
      throw file.hasEnd ? e : new BadSampleException("the JPEG is cut off", e);
    }
  }

  private void call(Guard guard, FileBytes file) throws BadSampleException {
    request.set(JAVA_LONG, FILE, file.memory().address());
    request.set(JAVA_LONG, FILE_BYTES, file.size());
    if (!run(guard)) {
      String message = request.getString(MESSAGE);
      throw new BadSampleException(
          "cannot decode the %s: %s"
              .formatted(
                  guard == Guard.JPEG_PLANES ? Guard.JPEG : guard,
                  message.isEmpty() ? "it is damaged" : message));
    }
  }

  private boolean run(Guard guard) {
    return NativeLibrary.call(Objects.requireNonNull(functions.get(guard)), request) != 0;
  }

  long imageWidth() {
    return Integer.toUnsignedLong(request.get(JAVA_INT, IMAGE_WIDTH));
  }

  long imageHeight() {
    return Integer.toUnsignedLong(request.get(JAVA_INT, IMAGE_HEIGHT));
  }

  int orientation() {
    return request.get(JAVA_INT, ORIENTATION);
  }

  long libraryBytes() {
    return request.get(JAVA_LONG, LIBRARY_BYTES);
  }

  boolean decodedCmyk() {
    return request.get(JAVA_INT, CMYK) != 0;
  }
}
