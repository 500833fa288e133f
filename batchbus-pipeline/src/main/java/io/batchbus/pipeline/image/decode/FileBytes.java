package io.batchbus.pipeline.image.decode;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;

import java.lang.foreign.MemorySegment;

/** Reads numbers from a file's bytes. Past the end it throws {@link IndexOutOfBoundsException}. */
record FileBytes(MemorySegment memory) {
  long size() {
    return memory.byteSize();
  }

  int u8(long at) {
    return Byte.toUnsignedInt(memory.get(JAVA_BYTE, at));
  }

  long bigEndian(long at, int bytes) {
    long value = 0;
    for (int i = 0; i < bytes; i++) {
      value = (value << 8) | u8(at + i);
    }
    return value;
  }

  long littleEndian(long at, int bytes) {
    return Long.reverseBytes(bigEndian(at, bytes)) >>> (Long.SIZE - 8 * bytes);
  }

  /** Returns whether the file holds those bytes there, each given as one character. */
  boolean has(long at, String expected) {
    for (int i = 0; i < expected.length(); i++) {
      if (at + i >= size() || u8(at + i) != expected.charAt(i)) {
        return false;
      }
    }
    return true;
  }

  FileBytes slice(long at, long bytes) {
    return new FileBytes(memory.asSlice(at, bytes));
  }
}
