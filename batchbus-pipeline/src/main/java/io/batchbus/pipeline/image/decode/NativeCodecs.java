package io.batchbus.pipeline.image.decode;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.batchbus.BatchbusException;
import io.batchbus.os.linux.MemoryFile;
import io.batchbus.source.BadSampleException;
import java.io.IOException;
import java.io.InputStream;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;
import java.util.EnumMap;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * One thread's calls to the C wrappers (guards) of {@code src/main/c}.
 *
 * <pre>
 * struct request:
 *   0 file   8 file_bytes   16 pixels   24 image_width   28 image_height
 *  32 left  36 top  40 width  44 height   48 orientation   52 cmyk   56 unended
 *  64 library_bytes   72 message[256]
 * </pre>
 */
final class NativeCodecs {
  enum Guard {
    JPEG,
    PNG,
    TIFF,
    WEBP
  }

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
  private static final int MESSAGE = 72;
  private static final int REQUEST_BYTES = MESSAGE + 256;

  private static final MethodHandle CALL =
      Linker.nativeLinker().downcallHandle(FunctionDescriptor.of(JAVA_INT, JAVA_LONG));
  private static @Nullable SymbolLookup leptonica;
  private static @Nullable SymbolLookup guards;

  private final MemorySegment request = Arena.ofAuto().allocate(REQUEST_BYTES, Long.BYTES);
  private final Map<Guard, MemorySegment> functions = new EnumMap<>(Guard.class);

  NativeCodecs() {
    for (Guard guard : Guard.values()) {
      functions.put(guard, load().findOrThrow("batchbus_" + guard.name().toLowerCase(Locale.ROOT)));
    }
  }

  static synchronized SymbolLookup load() {
    if (guards == null) {
      // The guards find it by its name, among the loaded libraries.
      leptonica = load("libleptonica.so.6");
      guards = load("libguards.so");
    }
    return guards;
  }

  static synchronized SymbolLookup leptonica() {
    load();
    return Objects.requireNonNull(leptonica);
  }

  /** Loads from memory, which leaves no file behind and works where /tmp forbids execution. */
  private static SymbolLookup load(String library) {
    String resource = "/batchbus-native/" + System.getProperty("os.arch") + "/" + library;
    try (InputStream bytes = NativeCodecs.class.getResourceAsStream(resource)) {
      if (bytes == null) {
        throw new BatchbusException(
            "this build lacks %s. Build Batchbus on this kind of machine".formatted(resource));
      }
      // Never closed: the loader would take a later library with the same path for this one.
      MemoryFile file = MemoryFile.holding(library, bytes.readAllBytes());
      return SymbolLookup.libraryLookup(file.descriptor().path().toString(), Arena.global());
    } catch (IOException | IllegalArgumentException e) {
      throw new BatchbusException(
          "cannot load the image decoders (%s). They need a Linux with glibc 2.34 or later"
              .formatted(library),
          e);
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
    prepare(width, height, region, target);
    call(guard, file);
  }

  /** The same for a JPEG without an end marker. It is refused unless it holds the whole picture. */
  void decodeUnendedJpeg(FileBytes file, int width, int height, Region region, Pixels target)
      throws BadSampleException {
    prepare(width, height, region, target);
    request.set(JAVA_INT, UNENDED, 1);
    call(Guard.JPEG, file);
  }

  private void prepare(int width, int height, Region region, Pixels target) {
    request.fill((byte) 0);
    request.set(JAVA_LONG, PIXELS, target.address());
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

  private void call(Guard guard, FileBytes file) throws BadSampleException {
    request.set(JAVA_LONG, FILE, file.memory().address());
    request.set(JAVA_LONG, FILE_BYTES, file.size());
    int decoded;
    try {
      decoded = (int) CALL.invokeExact(functions.get(guard), request.address());
    } catch (Throwable e) {
      throw new AssertionError(e);
    }
    if (decoded == 0) {
      String message = request.getString(MESSAGE);
      throw new BadSampleException(
          "cannot decode the %s: %s"
              .formatted(guard, message.isEmpty() ? "it is damaged" : message));
    }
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

  int decodedLeft() {
    return request.get(JAVA_INT, LEFT);
  }

  int decodedWidth() {
    return request.get(JAVA_INT, WIDTH);
  }

  boolean decodedCmyk() {
    return request.get(JAVA_INT, CMYK) != 0;
  }
}
