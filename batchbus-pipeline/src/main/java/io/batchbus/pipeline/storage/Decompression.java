package io.batchbus.pipeline.storage;

import io.batchbus.BatchbusException;
import io.batchbus.text.Units;
import java.io.BufferedInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.util.zip.GZIPInputStream;

/** A file's content, gunzipped if need be, up to a limit that no real data comes near. */
public final class Decompression extends BulkInputStream {
  private static final int BUFFER_BYTES = 1 << 16;
  private static final long MAX_RATIO = 200;
  private static final long FREE_BYTES = 256 << 20;

  private final Blob file;
  private final InputStream content;
  private final long limit;
  private long position;

  private Decompression(Blob file, InputStream content, long limit) {
    this.file = file;
    this.content = content;
    this.limit = limit;
  }

  public static Decompression open(Storage storage, Blob file) throws IOException {
    return open(storage, file, -1);
  }

  /** Reads no further than that byte of the file. */
  public static Decompression open(Storage storage, Blob file, long to) throws IOException {
    InputStream stored =
        new BufferedInputStream(storage.open(file, 0, to), BUFFER_BYTES) {
          // Otherwise gzip would stop between two members whenever the network is slow.
          @Override
          public int available() {
            return 1;
          }
        };
    stored.mark(2);
    boolean isGzip = stored.read() == 0x1f && stored.read() == 0x8b;
    stored.reset();
    return isGzip
        ? new Decompression(
            file,
            new GZIPInputStream(stored, BUFFER_BYTES),
            file.size() < 0 ? 1L << 40 : limitFor(file.size()))
        : new Decompression(file, stored, Long.MAX_VALUE);
  }

  public static long limitFor(long packedBytes) {
    return FREE_BYTES + MAX_RATIO * packedBytes;
  }

  public boolean isCompressed() {
    return content instanceof GZIPInputStream;
  }

  public long position() {
    return position;
  }

  /** Refuses before it reads, if that many more bytes would pass the limit. */
  public void require(long bytes) {
    if (bytes > limit - position) {
      throw new BatchbusException(
          "%s unpacks to over %s, which is %d times its size. If that is right, gunzip it"
              .formatted(file, Units.bytes(limit), MAX_RATIO));
    }
  }

  @Override
  public int read(byte[] target, int offset, int length) throws IOException {
    int count = content.read(target, offset, length);
    require(count);
    position += Math.max(0, count);
    return count;
  }

  @Override
  public void close() throws IOException {
    content.close();
  }
}
