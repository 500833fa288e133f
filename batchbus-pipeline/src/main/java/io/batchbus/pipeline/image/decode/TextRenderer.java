package io.batchbus.pipeline.image.decode;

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
  private static final int LAST_ARGUMENT = 7;
  private static final MethodHandle CALL =
      Linker.nativeLinker()
          .downcallHandle(
              FunctionDescriptor.of(
                  ValueLayout.JAVA_LONG,
                  Collections.nCopies(LAST_ARGUMENT + 1, ValueLayout.JAVA_LONG)
                      .toArray(ValueLayout[]::new)));

  private final long font = call("bmfCreate", 0, POINTS);

  public TextRenderer() {}

  /**
   * Returns which pixels have ink, row after row. Letters lose their accents, and others become
   * "?".
   */
  public BitSet draw(String text, int width) {
    String plain =
        Normalizer.normalize(text, Normalizer.Form.NFKD)
            .replaceAll("\\p{M}", "")
            .replaceAll("[^ -~]", "?");
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment picture =
          arena.allocateFrom(ValueLayout.JAVA_LONG, call("pixCreate", width, HEIGHT, 1));
      long address = picture.get(ValueLayout.JAVA_LONG, 0);
      call(
          "pixSetTextline",
          address,
          font,
          arena.allocateFrom(plain).address(),
          1,
          0,
          BASELINE,
          0,
          0);
      int words = Math.ceilDiv(width, Integer.SIZE);
      int[] bits =
          MemorySegment.ofAddress(call("pixGetData", address))
              .reinterpret((long) Integer.BYTES * words * HEIGHT)
              .toArray(ValueLayout.JAVA_INT);
      call("pixDestroy", picture.address());
      BitSet ink = new BitSet();
      for (int at = 0; at < width * HEIGHT; at++) {
        ink.set(
            at,
            bits[at / width * words + at % width / Integer.SIZE] << (at % width % Integer.SIZE)
                < 0);
      }
      return ink;
    }
  }

  private static long call(String function, long... arguments) {
    long[] a = Arrays.copyOf(arguments, LAST_ARGUMENT + 1);
    try {
      return (long)
          CALL.invokeExact(
              NativeCodecs.leptonica().findOrThrow(function),
              a[0],
              a[1],
              a[2],
              a[3],
              a[4],
              a[5],
              a[6],
              a[LAST_ARGUMENT]);
    } catch (Throwable e) {
      throw new AssertionError(e);
    }
  }
}
