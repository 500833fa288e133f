package io.batchbus.pipeline.image.decode;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.batchbus.BatchbusException;
import io.batchbus.os.linux.BundledLibraries;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;
import org.jspecify.annotations.Nullable;

/** The C of {@code src/main/c}, each of whose functions takes one struct. */
public final class NativeLibrary {
  private static final MethodHandle CALL =
      Linker.nativeLinker().downcallHandle(FunctionDescriptor.of(JAVA_INT, JAVA_LONG));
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
      BundledLibraries libraries = new BundledLibraries(NativeLibrary.class);
      try {
        libraries.listedIn("load-order").forEach(libraries::load);
        guards = libraries.load("libguards.so");
      } catch (IllegalArgumentException e) {
        throw new BatchbusException(
            "cannot load the image decoders. They need zlib, and a Linux with glibc 2.28 or later",
            e);
      }
    }
    return guards;
  }
}
