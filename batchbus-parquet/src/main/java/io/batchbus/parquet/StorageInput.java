package io.batchbus.parquet;

import dev.hardwood.InputFile;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Storage;
import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;

/** Lets Hardwood read a file from any storage. */
record StorageInput(Storage storage, Blob file) implements InputFile {
  @Override
  public void open() {}

  @Override
  public ByteBuffer readRange(long offset, int length) throws IOException {
    if (offset < 0 || length > file.size() - offset) {
      throw new EOFException("it points past its end");
    }
    return ByteBuffer.wrap(storage.read(file, offset, length));
  }

  @Override
  public long length() {
    return file.size();
  }

  @Override
  public String name() {
    return file.toString();
  }

  @Override
  public void close() {}
}
