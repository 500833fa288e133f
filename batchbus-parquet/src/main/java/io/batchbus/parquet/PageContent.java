package io.batchbus.parquet;

import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.ByteOrder;
import java.util.Objects;

/** A page's content without compression, of which any part can be read. */
interface PageContent {
  ValueLayout.OfInt INT = ValueLayout.JAVA_INT_UNALIGNED.withOrder(ByteOrder.LITTLE_ENDIAN);

  int size();

  /** Fills the target. It throws if that reaches past the end. */
  void read(ByteSource file, int offset, MemorySegment target) throws IOException;

  default byte[] bytesAt(ByteSource file, int offset, int count) throws IOException {
    Objects.checkFromIndexSize(offset, count, size());
    byte[] bytes = new byte[count];
    read(file, offset, MemorySegment.ofArray(bytes));
    return bytes;
  }

  default int intAt(ByteSource file, int offset) throws IOException {
    return MemorySegment.ofArray(bytesAt(file, offset, Integer.BYTES)).get(INT, 0);
  }

  /** Bytes of the file, as they are. */
  record Stored(long start, int size) implements PageContent {
    @Override
    public void read(ByteSource file, int offset, MemorySegment target) throws IOException {
      Objects.checkFromIndexSize(offset, target.byteSize(), size);
      file.read(start + offset, target);
    }
  }

  /** A content that has been read. */
  record InMemory(MemorySegment memory) implements PageContent {
    @Override
    public int size() {
      return (int) memory.byteSize();
    }

    @Override
    public void read(ByteSource file, int offset, MemorySegment target) {
      target.copyFrom(memory.asSlice(offset, target.byteSize()));
    }
  }
}
