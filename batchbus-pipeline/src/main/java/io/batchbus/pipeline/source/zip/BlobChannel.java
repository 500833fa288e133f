package io.batchbus.pipeline.source.zip;

import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Storage;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.NonWritableChannelException;
import java.nio.channels.SeekableByteChannel;

/** A file on any storage as a channel. It reads large blocks, so that small reads are cheap. */
final class BlobChannel implements SeekableByteChannel {
  private static final int BLOCK_BYTES = 1 << 20;

  private final Storage storage;
  private final Blob file;
  private byte[] block = new byte[0];
  private long blockStart = -1;
  private long position;

  BlobChannel(Storage storage, Blob file) {
    this.storage = storage;
    this.file = file;
  }

  @Override
  public int read(ByteBuffer target) throws IOException {
    if (position >= size()) {
      return -1;
    }
    int within = (int) (position % BLOCK_BYTES);
    if (blockStart != position - within) {
      blockStart = position - within;
      block = storage.read(file, blockStart, (int) Math.min(BLOCK_BYTES, size() - blockStart));
    }
    int count = Math.min(target.remaining(), block.length - within);
    target.put(block, within, count);
    position += count;
    return count;
  }

  @Override
  public long position() {
    return position;
  }

  @Override
  public SeekableByteChannel position(long to) throws IOException {
    if (to < 0) {
      throw new IOException("a position is negative");
    }
    position = to;
    return this;
  }

  @Override
  public long size() {
    return file.size();
  }

  @Override
  public int write(ByteBuffer source) {
    throw new NonWritableChannelException();
  }

  @Override
  public SeekableByteChannel truncate(long size) {
    throw new NonWritableChannelException();
  }

  @Override
  public boolean isOpen() {
    return true;
  }

  @Override
  public void close() {}
}
