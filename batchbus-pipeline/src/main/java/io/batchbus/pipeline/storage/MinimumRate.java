package io.batchbus.pipeline.storage;

import io.batchbus.text.Units;
import java.io.IOException;
import java.io.InputStream;
import java.time.Duration;

/**
 * Fails a body that arrives too slowly, which a socket's timeout does not notice. Only the time
 * inside its reads counts, so its reader may be as slow as it likes.
 */
final class MinimumRate extends BulkInputStream {
  private static final int BYTES_PER_SECOND = 1024;

  private final InputStream body;
  private final long periodNs;
  private final long bytesPerPeriod;
  private long waitedNs;
  private long bytes;

  MinimumRate(InputStream body, Duration period) {
    this.body = body;
    periodNs = period.toNanos();
    bytesPerPeriod = bytesIn(period);
  }

  /** Returns the fewest bytes that count as progress in that time. */
  static long bytesIn(Duration period) {
    return Math.ceilDiv(BYTES_PER_SECOND * period.toMillis(), 1000);
  }

  @Override
  public int read(byte[] target, int offset, int length) throws IOException {
    if (waitedNs >= periodNs) {
      throw new IOException("it sends under %s a second".formatted(Units.bytes(BYTES_PER_SECOND)));
    }
    long startNs = System.nanoTime();
    int count = body.read(target, offset, length);
    waitedNs += System.nanoTime() - startNs;
    bytes += count;
    if (bytes >= bytesPerPeriod) {
      bytes = 0;
      waitedNs = 0;
    }
    return count;
  }

  @Override
  public void close() throws IOException {
    body.close();
  }
}
