package io.batchbus.pipeline.storage;

import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.NoSuchFileException;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * Bytes of one version of a file. A body that is cut or stalls goes on by range from where it was.
 * What cannot be mended is unchecked, so that readers of a format do not take it for damage.
 */
final class Download extends InputStream {
  /** The file is no longer the version that was being read. */
  static final class Changed extends RuntimeException {
    private static final long serialVersionUID = 1;
  }

  private final Storage storage;
  private final String name;
  private final boolean isPinned;
  private final long to;
  private @Nullable Blob blob;
  private @Nullable InputStream body;
  private long position;

  Download(Storage storage, String name, @Nullable Blob version, long from, long to) {
    this.storage = storage;
    this.name = name;
    this.to = to;
    blob = version;
    isPinned = version != null;
    position = from;
  }

  /** Returns the version that is there now. */
  Blob start() throws NoSuchFileException {
    connect(storage.new Backoff());
    return Objects.requireNonNull(blob);
  }

  private InputStream connect(Storage.Backoff backoff) throws NoSuchFileException {
    body =
        storage.request(
            name,
            backoff,
            () -> {
              Store.Body answer = storage.storeOf(name).open(name, position, to);
              try {
                if (blob != null && !blob.version().equals(answer.blob().version())) {
                  throw isPinned ? blob.outdated("has changed") : new Changed();
                }
                blob = answer.blob();
                answer
                    .content()
                    .skipNBytes(position - answer.from()); // A server may ignore ranges.
                return answer.content();
              } catch (IOException | RuntimeException e) {
                answer.content().close();
                throw e;
              }
            });
    return body;
  }

  @Override
  public int read() throws IOException {
    byte[] one = new byte[1];
    return read(one, 0, 1) < 0 ? -1 : Byte.toUnsignedInt(one[0]);
  }

  @Override
  public int read(byte[] target, int offset, int length) throws IOException {
    long size = blob == null ? -1 : blob.size();
    long end = to < 0 ? size : size < 0 ? to : Math.min(to, size);
    if (length == 0 || (end >= 0 && position >= end)) {
      return length == 0 ? 0 : -1;
    }
    for (Storage.Backoff backoff = storage.new Backoff(); ; ) {
      try {
        InputStream input = body != null ? body : connect(backoff);
        int count =
            input.read(target, offset, end < 0 ? length : (int) Math.min(length, end - position));
        if (count < 0 && size >= 0) {
          throw new EOFException("its content was cut off");
        }
        position += Math.max(0, count);
        storage.bytes.add(Storage.isRemote(name) ? Math.max(0, count) : 0);
        return count;
      } catch (NoSuchFileException e) {
        if (isPinned) {
          throw Objects.requireNonNull(blob).outdated("has gone");
        }
        throw e;
      } catch (IOException e) {
        close();
        backoff.after(name, e);
      }
    }
  }

  @Override
  public void close() {
    InputStream old = body;
    body = null;
    if (old != null) {
      try {
        old.close();
      } catch (IOException e) {
        // All that was wanted of it has been read.
      }
    }
  }
}
