package io.batchbus.os.linux;

import java.lang.foreign.MemorySegment;
import java.util.List;

/** A range of mapped memory. Its segment must not be used after {@link #close}. */
public final class Mapping implements AutoCloseable {
  private static final int PROT_READ = 1;
  private static final int PROT_READ_WRITE = 3;
  private static final int MAP_SHARED = 0x1;
  private static final int MAP_PRIVATE = 0x2;
  private static final int MAP_FIXED = 0x10;
  private static final int MAP_ANONYMOUS = 0x20;
  private static final int MAP_NORESERVE = 0x4000;

  /** A file may exceed the machine's memory, and QEMU would reserve all of it. */
  private static final int SHARED_SPARSE = MAP_SHARED | MAP_NORESERVE;

  private static final int MADV_DONTNEED = 4;
  private static final int MADV_HUGEPAGE = 14;

  /** A part of a file that starts on a page. */
  public record Range(long offset, long bytes) {}

  private final MemorySegment memory;

  private Mapping(long address, long bytes) {
    memory = MemorySegment.ofAddress(address).reinterpret(bytes);
  }

  public static Mapping readOnly(Descriptor file, long bytes) {
    return new Mapping(map(0, bytes, PROT_READ, SHARED_SPARSE, file.number(), 0), bytes);
  }

  public static Mapping writable(Descriptor file, long bytes) {
    return new Mapping(map(0, bytes, PROT_READ_WRITE, SHARED_SPARSE, file.number(), 0), bytes);
  }

  /** Returns zeroed private memory that costs nothing until it is written. */
  public static Mapping anonymous(long bytes) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    return new Mapping(map(0, bytes, PROT_READ_WRITE, flags, -1, 0), bytes);
  }

  /**
   * Maps ranges side by side, privately. All but the last must be whole pages. It is read-only
   * until {@link #allowWrites}, because strict overcommit charges for every writable byte.
   */
  public static Mapping copyOnWrite(Descriptor file, List<Range> ranges) {
    long bytes = ranges.stream().mapToLong(Range::bytes).sum();
    long address = map(0, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    Mapping mapping = new Mapping(address, bytes);
    int flags = MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE;
    try {
      for (Range range : ranges) {
        map(address, range.bytes(), PROT_READ, flags, file.number(), range.offset());
        address += range.bytes();
      }
    } catch (SystemCallException e) {
      mapping.close();
      throw e;
    }
    return mapping;
  }

  private static long map(long at, long bytes, int protection, int flags, int file, long offset) {
    long address = Libc.MMAP.invoke(at, bytes, protection, flags, file, offset);
    if (address == -1) {
      throw Libc.MMAP.failure();
    }
    return address;
  }

  public MemorySegment memory() {
    return memory;
  }

  /** Asks for large pages, which cost fewer faults and look-ups. A kernel may decline. */
  public void preferLargePages() {
    long _ = Libc.MADVISE.attempt(memory.address(), memory.byteSize(), MADV_HUGEPAGE);
  }

  /** Makes the first bytes writable. */
  public void allowWrites(long bytes) {
    Libc.MPROTECT.call(memory.address(), bytes, PROT_READ_WRITE);
  }

  /** Drops this process's pages in a range that starts on a page: the file shows through again. */
  public void discard(long offset, long bytes) {
    Libc.MADVISE.call(memory.address() + offset, bytes, MADV_DONTNEED);
  }

  @Override
  public void close() {
    Libc.MUNMAP.call(memory.address(), memory.byteSize());
  }
}
