package io.batchbus.parquet;

import io.batchbus.pipeline.storage.LocalFiles;
import java.io.EOFException;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.nio.channels.FileChannel;

/** Where pages lie: a local file, or the spill that they have been unpacked into. */
interface ByteSource {
  /** Fills the target. It throws if that reaches past the end. */
  void read(long position, MemorySegment target) throws IOException;

  static ByteSource of(FileChannel file) {
    return (position, target) -> {
      if (LocalFiles.read(file, position, target).byteSize() < target.byteSize()) {
        throw new EOFException("it is cut off");
      }
    };
  }
}
