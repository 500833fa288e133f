package io.batchbus.arrow;

import io.batchbus.pipeline.source.arrow.ArrowReader;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Storage;
import java.io.IOException;

/** Arrow's IPC formats: the stream, and the file that is also called Feather. */
public final class IpcArrow implements ArrowReader {
  @Override
  public File open(Storage storage, Blob file) throws IOException {
    return new IpcTable(new IpcInput(storage, file));
  }

  @Override
  public byte[] decompress(Storage storage, Blob file, Buffer buffer) throws IOException {
    return new IpcInput(storage, file).decompress(buffer);
  }
}
