package io.batchbus.os.linux;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.util.OptionalLong;
import org.jspecify.annotations.Nullable;

/** Asks the kernel which pages of a copy-on-write mapping this process has written. */
public final class PageMap implements AutoCloseable {
  private static final long PRESENT_OR_SWAPPED = 3L << 62;
  private static final long FILE_PAGE = 1L << 61;

  private final int pageBytes = Platform.pageBytes();
  private final @Nullable Descriptor file = open();

  private static @Nullable Descriptor open() {
    try {
      return Descriptor.open(Path.of("/proc/self/pagemap"));
    } catch (SystemCallException e) {
      return null; // Some sandboxes have none.
    }
  }

  public boolean isReadable() {
    return writtenBytes(0, pageBytes).isPresent();
  }

  /** Returns the bytes of written pages in a range of whole pages, if the kernel tells. */
  public OptionalLong writtenBytes(long address, long bytes) {
    try (Arena arena = Arena.ofConfined()) {
      int pages = Math.toIntExact(bytes / pageBytes);
      MemorySegment entries = arena.allocate(JAVA_LONG, pages);
      if (file == null || !file.readFully(entries, address / pageBytes * Long.BYTES)) {
        return OptionalLong.empty();
      }
      long written = 0;
      for (long entry : entries.toArray(JAVA_LONG)) {
        if ((entry & PRESENT_OR_SWAPPED) != 0 && (entry & FILE_PAGE) == 0) {
          written += pageBytes;
        }
      }
      return OptionalLong.of(written);
    }
  }

  @Override
  public void close() {
    if (file != null) {
      file.close();
    }
  }
}
