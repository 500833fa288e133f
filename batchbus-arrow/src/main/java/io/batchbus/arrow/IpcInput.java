package io.batchbus.arrow;

import com.github.luben.zstd.ZstdInputStreamNoFinalizer;
import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.arrow.ArrowReader.Buffer;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Decompression;
import io.batchbus.pipeline.storage.Storage;
import java.io.ByteArrayInputStream;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.LinkedHashMap;
import java.util.SequencedMap;
import net.jpountz.lz4.LZ4FrameInputStream;
import org.apache.arrow.flatbuf.CompressionType;

/** Reads parts of a file. Small ones lie side by side, so they come from cached blocks. */
final class IpcInput {
  private static final int BLOCK_BYTES = 1 << 15;
  private static final int MAX_BLOCKS = 256;
  private static final long MAX_BYTES = Integer.MAX_VALUE - Long.BYTES;

  final Blob file;

  private final Storage storage;
  private final SequencedMap<Long, byte[]> blocks = new LinkedHashMap<>(16, 0.75f, true);

  IpcInput(Storage storage, Blob file) throws IOException {
    if (file.size() < 0) {
      throw new IOException("its server does not tell its size");
    }
    this.storage = storage;
    this.file = file;
  }

  void requireInside(long position, long count) throws IOException {
    if (position < 0 || count < 0) {
      throw new IOException("it has a negative position or size");
    }
    if (count > file.size() - position) {
      throw new EOFException("it is cut off");
    }
  }

  ByteBuffer read(long position, long count) throws IOException {
    requireInside(position, count);
    requireFits(count, count);
    if (count > BLOCK_BYTES) {
      return wrap(storage.read(file, position, (int) count));
    }
    ByteBuffer content = wrap(new byte[(int) count]);
    while (content.hasRemaining()) {
      long at = position + content.position();
      int offset = (int) (at % BLOCK_BYTES);
      content.put(
          blockAt(at - offset), offset, Math.min(content.remaining(), BLOCK_BYTES - offset));
    }
    return content.flip();
  }

  private byte[] blockAt(long start) throws IOException {
    byte[] block = blocks.get(start);
    if (block == null) {
      block = storage.read(file, start, (int) Math.min(BLOCK_BYTES, file.size() - start));
      blocks.put(start, block);
      if (blocks.size() > MAX_BLOCKS) {
        blocks.pollFirstEntry();
      }
    }
    return block;
  }

  ByteBuffer read(Buffer buffer) throws IOException {
    return buffer.isCompressed()
        ? wrap(decompress(buffer))
        : read(buffer.position(), buffer.bytes());
  }

  /** Refuses a buffer that cannot be held, before any of it is. */
  void requireFits(long storedBytes, long bytes) {
    if (bytes > Math.min(MAX_BYTES, Decompression.limitFor(storedBytes))) {
      throw new BatchbusException(
          file
              + " has a record batch with over 2 GiB in one column, or that unpacks to hundreds of times its size. Write smaller batches");
    }
  }

  byte[] decompress(Buffer buffer) throws IOException {
    requireFits(buffer.storedBytes(), buffer.bytes());
    InputStream stored =
        new ByteArrayInputStream(read(buffer.position(), buffer.storedBytes()).array());
    byte[] content = new byte[(int) buffer.bytes()];
    try (InputStream input =
        switch (buffer.codec()) {
          case CompressionType.LZ4_FRAME -> new LZ4FrameInputStream(stored);
          case CompressionType.ZSTD -> new ZstdInputStreamNoFinalizer(stored);
          default -> throw new IOException("its compression is unknown");
        }) {
      if (input.readNBytes(content, 0, content.length) < content.length || input.read() >= 0) {
        throw new IOException("a buffer does not unpack to the size that it states");
      }
    }
    return content;
  }

  private static ByteBuffer wrap(byte[] bytes) {
    return ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN);
  }
}
