package io.batchbus.pipeline.source.arrow;

import io.batchbus.pipeline.source.table.TableFile;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Storage;
import java.io.IOException;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Reads Arrow files, in a module that is loaded only when one turns up. A damaged file may throw
 * anything.
 */
public interface ArrowReader {
  /**
   * One of a record batch's buffers.
   *
   * @param position where its stored bytes start in the file
   * @param bytes its size without compression
   * @param codec Arrow's number for its compression, or {@link #PLAIN}
   */
  record Buffer(long position, long storedBytes, long bytes, int codec) {
    public static final int PLAIN = -1;

    public boolean isCompressed() {
      return codec != PLAIN;
    }
  }

  /** Where a value's bytes lie in a buffer, once that is decompressed. */
  record Location(Buffer buffer, long offset, long length) {}

  /** An open file. */
  interface File extends TableFile {
    /** Gives the location of each row's value in a column of bytes. It reads none of them. */
    void locate(String column, Consumer<@Nullable Location> each) throws IOException;
  }

  File open(Storage storage, Blob file) throws IOException;

  /** Returns the content of a compressed buffer. */
  byte[] decompress(Storage storage, Blob file, Buffer buffer) throws IOException;
}
