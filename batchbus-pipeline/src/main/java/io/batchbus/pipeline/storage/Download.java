package io.batchbus.pipeline.storage;

import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.NoSuchFileException;
import java.util.Objects;
import org.apache.commons.io.IOUtils;
import org.jspecify.annotations.Nullable;

/**
 * Reads one version of a file, and resumes by range if the body is cut or too slow. A lasting
 * failure is thrown unchecked, so that a format's reader does not take it for a damaged file.
 */
final class Download extends BulkInputStream {
  /** The file is no longer the version that was being read. */
  static final class Changed extends RuntimeException {
    private static final long serialVersionUID = 1;
  }

  private final Storage storage;
  private final String name;
  private final boolean isPinned;
  private final long to;
  private final RetryPolicy.Retries retries;
  private @Nullable Blob blob;
  private @Nullable InputStream body;
  private long position;
  private long progressedAt;

  Download(Storage storage, String name, @Nullable Blob version, long from, long to) {
    this.storage = storage;
    this.name = name;
    this.to = to;
    blob = version;
    isPinned = version != null;
    position = from;
    progressedAt = from;
    retries = storage.retries.of(name);
  }

  /** Returns the version that is there now. */
  Blob start() throws NoSuchFileException {
    retries.run(this::connect);
    return Objects.requireNonNull(blob);
  }

  private InputStream connect() throws IOException {
    Store.Body answer = storage.request(name).open(name, position, to);
    InputStream content =
        Storage.isRemote(name)
            ? new MinimumRate(answer.content(), storage.retries.silence)
            : answer.content();
    try {
      if (blob != null && !blob.isReadableAs(answer.blob())) {
        throw isPinned ? blob.outdated("has changed") : new Changed();
      }
      blob = answer.blob();
      content.skipNBytes(position - answer.from()); // A server may ignore ranges.
    } catch (IOException | RuntimeException e) {
      content.close();
      throw e;
    }
    body = content;
    return body;
  }

  @Override
  public int read(byte[] target, int offset, int length) throws IOException {
    long size = blob == null ? -1 : blob.size();
    long end = to < 0 ? size : size < 0 ? to : Math.min(to, size);
    if (length == 0 || (end >= 0 && position >= end)) {
      return length == 0 ? 0 : -1;
    }
    int wanted = end < 0 ? length : (int) Math.min(length, end - position);
    try {
      return retries.run(() -> readOnce(target, offset, wanted, size >= 0));
    } catch (NoSuchFileException e) {
      if (isPinned) {
        throw Objects.requireNonNull(blob).outdated("has gone");
      }
      throw e;
    }
  }

  private int readOnce(byte[] target, int offset, int length, boolean expectsMore)
      throws IOException {
    try {
      int count = (body != null ? body : connect()).read(target, offset, length);
      if (count < 0 && expectsMore) {
        throw new EOFException("its content was cut off");
      }
      position += Math.max(0, count);
      if (position - progressedAt >= MinimumRate.bytesIn(storage.retries.silence)) {
        progressedAt = position;
        retries.progressed();
      }
      storage.bytes.add(
          Storage.isRemote(name) && !Storage.isInArchive(name) ? Math.max(0, count) : 0);
      return count;
    } catch (IOException e) {
      close();
      throw e;
    }
  }

  @Override
  public void close() {
    IOUtils.closeQuietly(body);
    body = null;
  }
}
