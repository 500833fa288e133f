package io.batchbus.producer;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.batchbus.StreamClosedException;
import io.batchbus.protocol.EpochInfo;
import io.batchbus.protocol.StreamDirectory;
import io.batchbus.reader.BatchReader;
import io.batchbus.reader.SharedBatch;
import io.batchbus.server.StreamServer;
import io.batchbus.server.source.ProducerSettings;
import io.batchbus.spec.StreamSettings;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.stream.LongStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** A stream of whole batches of four, as the Python client hosts for a loader that collates. */
class CollatedStreamTest {
  private static final String NAME = "collated";

  private StreamServer server;
  private Thread worker;

  private BatchReader.Builder serve(long samples, boolean dropsLast) {
    OptionalLong batches = OptionalLong.of(dropsLast ? samples / 4 : Math.ceilDiv(samples, 4));
    EpochInfo epochInfo =
        new EpochInfo(false, false, false, OptionalLong.of(samples), batches, 4, false, "numbers");
    StreamSettings settings =
        new StreamSettings(
            false,
            false,
            0,
            0,
            2,
            0,
            Duration.ofSeconds(20),
            OptionalLong.empty(),
            Optional.empty(),
            Optional.empty(),
            Optional.empty(),
            List.of());
    StreamDirectory directory = StreamDirectory.ofUser();
    server =
        StreamServer.start(
            directory.reservation(NAME).orElseThrow(),
            new ProducerSettings(epochInfo, 1, false, dropsLast, false),
            settings);
    BlockWriter writer = new BlockWriter(directory, NAME);
    worker = Thread.ofPlatform().start(() -> fill(writer, samples));
    return BatchReader.from(NAME);
  }

  private static void fill(BlockWriter writer, long samples) {
    try (writer) {
      new Loader.Indexed(
              samples,
              4,
              numbers -> Map.of("number", numbers.stream().mapToLong(Long::longValue).toArray()))
          .serve(writer);
    } catch (StreamClosedException _) {
      // The test has ended.
    }
  }

  private static List<List<Long>> epoch(BatchReader reader) {
    List<List<Long>> batches = new ArrayList<>();
    for (SharedBatch batch : reader) {
      try (batch) {
        batches.add(LongStream.of(batch.tensor("number").toLongArray()).boxed().toList());
      }
    }
    return batches;
  }

  @AfterEach
  void stop() throws InterruptedException {
    server.close();
    assertTrue(worker.join(Duration.ofSeconds(20)));
  }

  @Test
  void aResumedEpochEndsWithTheShortBatch() {
    BatchReader.Builder stream = serve(10, false);
    try (BatchReader first = stream.open();
        BatchReader second = stream.open()) {
      first.iterator().next().close();
      second.restore(first.state());
      assertEquals(List.of(List.of(4L, 5L, 6L, 7L), List.of(8L, 9L)), epoch(second));
    }
  }

  @Test
  void anEpochThatResumesWithOnlyDroppedSamplesLeftEnds() {
    BatchReader.Builder stream = serve(10, true);
    try (BatchReader first = stream.open();
        BatchReader second = stream.subset(0, 1, 2, 3, 4, 5).open()) {
      first.iterator().next().close();
      second.restore(first.state());
      assertEquals(List.of(), epoch(second));
      assertEquals(List.of(List.of(0L, 1L, 2L, 3L)), epoch(second));
    }
  }

  @Test
  void fewerSamplesThanABatchMakeAnEmptyEpochIfTheShortOneIsDropped() {
    try (BatchReader reader = serve(3, true).open()) {
      assertEquals(List.of(), epoch(reader));
    }
  }

  @Test
  void theBatchesOfASubsetAreCounted() {
    try (BatchReader reader = serve(20, true).subset(1, 3, 5, 7, 9).open()) {
      assertEquals(OptionalLong.of(1), reader.batchCount());
      assertEquals(List.of(List.of(1L, 3L, 5L, 7L)), epoch(reader));
    }
  }
}
