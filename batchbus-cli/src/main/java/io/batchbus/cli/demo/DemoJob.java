package io.batchbus.cli.demo;

import io.batchbus.BatchbusException;
import io.batchbus.os.linux.Platform;
import io.batchbus.reader.BatchReader;
import io.batchbus.reader.SharedBatch;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.time.Duration;
import java.util.BitSet;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;

/**
 * A job of the demo, in a process of its own. It reads as many epochs as each line of its input
 * says, and prints how many samples it got. It ends with its input, however the demo ends.
 */
final class DemoJob {

  private static final int BATCH_SIZE = 32;

  private DemoJob() {}

  static void run(String stream) throws InterruptedException {
    BlockingQueue<String> requests = new LinkedBlockingQueue<>();
    Thread.ofPlatform()
        .daemon()
        .start(
            () -> {
              for (String line; (line = IO.readln()) != null; ) {
                requests.add(line);
              }
              System.exit(0);
            });

    try (BatchReader reader =
        BatchReader.from(stream).batchSize(BATCH_SIZE).timeout(Duration.ofSeconds(60)).open()) {
      IO.println(0);
      while (true) {
        long samples = 0;
        for (int epochs = Integer.parseInt(requests.take()); epochs > 0; epochs--) {
          samples += readEpoch(reader);
        }
        IO.println(samples);
      }
    }
  }

  /** Touches every page of every batch, and checks that each sample comes once. */
  private static long readEpoch(BatchReader reader) {
    BitSet seen = new BitSet();
    int pageBytes = Platform.pageBytes();
    long rows = 0;
    float sum = 0;
    for (SharedBatch batch : reader) {
      try (batch) {
        MemorySegment images = batch.tensor("image").data();
        for (long at = 0; at < images.byteSize(); at += pageBytes) {
          sum += images.get(ValueLayout.JAVA_FLOAT, at);
        }
        for (long index : batch.tensor("index").toLongArray()) {
          seen.set((int) index);
        }
        rows += batch.size();
      }
    }
    if (rows != reader.sampleCount().orElseThrow()
        || seen.cardinality() != rows
        || !Float.isFinite(sum)) {
      throw new BatchbusException("an epoch did not hold every sample once");
    }
    return rows;
  }
}
