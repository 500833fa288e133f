package io.batchbus.pipeline.image.decode;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.batchbus.BatchbusException;
import io.batchbus.os.linux.MemoryFile;
import java.io.IOException;
import java.io.InputStream;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** The C of {@code src/main/c}, each of whose functions takes one struct. */
public final class NativeLibrary {
  private static final MethodHandle CALL =
      Linker.nativeLinker().downcallHandle(FunctionDescriptor.of(JAVA_INT, JAVA_LONG));
  private static @Nullable SymbolLookup leptonica;
  private static @Nullable SymbolLookup guards;

  private NativeLibrary() {}

  public static MemorySegment function(String name) {
    return load().findOrThrow("batchbus_" + name);
  }

  public static int call(MemorySegment function, MemorySegment struct) {
    try {
      return (int) CALL.invokeExact(function, struct.address());
    } catch (Throwable e) {
      throw new AssertionError(e);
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
    try (InputStream bytes = NativeLibrary.class.getResourceAsStream(resource)) {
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
}
