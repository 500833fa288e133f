package io.batchbus.pipeline.image.decode;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.lang.invoke.MethodHandle;
import java.text.Normalizer;
import java.util.Arrays;
import java.util.BitSet;
import java.util.Collections;

/** Draws text in Leptonica's own font, which has only ASCII but needs no font on the machine. */
public final class TextRenderer {
  public static final int HEIGHT = 64;

  private static final int POINTS = 14;
  private static final int BASELINE = 48;
  private static final int ARGUMENTS = 8;
  private static final MethodHandle CALL =
      Linker.nativeLinker()
          .downcallHandle(
              FunctionDescriptor.of(
                  JAVA_LONG, Collections.nCopies(ARGUMENTS, JAVA_LONG).toArray(ValueLayout[]::new)))
          .asSpreader(long[].class, ARGUMENTS);

  private final long font = call("bmfCreate", 0, POINTS);

  /** Returns which pixels have ink, row by row. Accents are dropped, and non-ASCII becomes "?". */
  public BitSet draw(String text, int width) {
    String plain =
        Normalizer.normalize(text, Normalizer.Form.NFKD)
            .replaceAll("\\p{M}", "")
            .replaceAll("[^ -~]", "?");
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment picture = arena.allocateFrom(JAVA_LONG, call("pixCreate", width, HEIGHT, 1));
      long address = picture.get(JAVA_LONG, 0);
      long characters = arena.allocateFrom(plain).address();
      call("pixSetTextline", address, font, characters, 1, 0, BASELINE, 0, 0);
      int words = Math.ceilDiv(width, Integer.SIZE);
      int[] bits =
          MemorySegment.ofAddress(call("pixGetData", address))
              .reinterpret((long) Integer.BYTES * words * HEIGHT)
              .toArray(JAVA_INT);
      call("pixDestroy", picture.address());
      BitSet ink = new BitSet();
      for (int at = 0; at < width * HEIGHT; at++) {
        int x = at % width;
        ink.set(at, bits[at / width * words + x / Integer.SIZE] << (x % Integer.SIZE) < 0);
      }
      return ink;
    }
  }

  private static long call(String function, long... arguments) {
    MemorySegment address = NativeLibrary.leptonica().findOrThrow(function);
    try {
      return (long) CALL.invokeExact(address, Arrays.copyOf(arguments, ARGUMENTS));
    } catch (Throwable e) {
      throw new AssertionError(e);
    }
  }
}
