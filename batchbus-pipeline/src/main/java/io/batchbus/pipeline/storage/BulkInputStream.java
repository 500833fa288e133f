package io.batchbus.pipeline.storage;

import java.io.IOException;
import java.io.InputStream;

/** A stream that reads single bytes through its read of an array. */
abstract class BulkInputStream extends InputStream {
  @Override
  public final int read() throws IOException {
    byte[] one = new byte[1];
    return read(one, 0, 1) < 0 ? -1 : Byte.toUnsignedInt(one[0]);
  }

  @Override
  public abstract int read(byte[] target, int offset, int length) throws IOException;
}
