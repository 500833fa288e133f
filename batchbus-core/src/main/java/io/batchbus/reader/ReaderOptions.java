package io.batchbus.reader;

import io.batchbus.BatchbusException;
import io.batchbus.protocol.EpochInfo;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.Selection;
import java.time.Duration;
import java.util.List;
import java.util.Optional;

/**
 * What a reader's builder has collected.
 *
 * @param stream its name, unless there is a locator
 * @param batchSize 0 for that of the producer
 * @param selection what it attaches with, and has until the job sets another
 */
record ReaderOptions(
    String stream,
    Optional<StreamLocator> locator,
    int batchSize,
    boolean dropLast,
    List<String> fields,
    Padding padding,
    int offset,
    long reorderSeed,
    Join join,
    Optional<Duration> timeout,
    String group,
    int rank,
    int worldSize,
    Selection selection,
    Frame.Mixing mixing,
    BatchMixer mixer) {
  private static final Duration SILENCE_TIMEOUT = Duration.ofSeconds(30);
  private static final Duration MIN_TIMEOUT = Duration.ofSeconds(1);

  Duration silence() {
    Duration wanted = timeout.orElse(SILENCE_TIMEOUT);
    return wanted.compareTo(MIN_TIMEOUT) < 0 ? MIN_TIMEOUT : wanted;
  }

  Frame.Attach request(int completedEpochs) {
    int timeoutMs = timeout.isEmpty() ? 0 : (int) Math.min(Integer.MAX_VALUE, silence().toMillis());
    return new Frame.Attach(
        batchSize,
        join == Join.NOW,
        "java",
        new Frame.Group(group, rank, worldSize, timeoutMs),
        new Frame.Slicing(offset, reorderSeed, dropLast),
        mixing,
        completedEpochs);
  }

  boolean takesWholeBatches(String stream, EpochInfo epochInfo) {
    if (!epochInfo.rows() && batchSize != 0 && batchSize != epochInfo.batchSize()) {
      throw new BatchbusException(
          ("stream \"%s\" is delivered in whole batches, since those of its loader need not be rows."
                  + " Set no batch size, or let its producer split rows")
              .formatted(stream));
    }
    return !epochInfo.rows() || (epochInfo.sequential() && batchSize == 0);
  }

  BatchSlicer.SlicingRules rules(EpochInfo epochInfo, boolean whole) {
    int rows = whole ? 1 : batchSize > 0 ? batchSize : epochInfo.batchSize();
    return new BatchSlicer.SlicingRules(rows, dropLast, rank, worldSize, offset, reorderSeed);
  }
}
