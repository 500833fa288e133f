package io.batchbus.producer;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.batchbus.BatchbusException;
import io.batchbus.ElementType;
import io.batchbus.StreamClosedException;
import io.batchbus.StreamFailedException;
import io.batchbus.reader.BatchReader;
import io.batchbus.reader.SharedBatch;
import io.batchbus.reader.SharedTensor;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.OptionalLong;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** Java on both sides of a stream. The Python tests cross the languages. */
class BatchProducerTest {
  record Rows(SharedTensor tokens, long[] label, List<String> name) {}

  private final CompletableFuture<Void> served = new CompletableFuture<>();
  private Thread thread;

  /** Batch b has the rows 4b to 4b+3, each of b+1 tokens. */
  private static Rows rows(int batch) {
    int[] tokens = new int[4 * (batch + 1)];
    Arrays.fill(tokens, batch + 1);
    long[] labels = LongStream.range(4L * batch, 4L * batch + 4).toArray();
    return new Rows(
        SharedTensor.of(ElementType.INT32, MemorySegment.ofArray(tokens), 4, batch + 1),
        labels,
        LongStream.of(labels).mapToObj(label -> "row " + label).toList());
  }

  private static List<Rows> twelveRows() {
    return List.of(rows(0), rows(1), rows(2));
  }

  private BatchReader.Builder serve(Iterable<?> batches, Consumer<BatchProducer> how) {
    thread =
        Thread.ofPlatform()
            .start(
                () -> {
                  try {
                    how.accept(BatchProducer.of(batches, "produced"));
                    served.complete(null);
                  } catch (RuntimeException e) {
                    served.completeExceptionally(e);
                  }
                });
    return BatchReader.from("produced").timeout(Duration.ofSeconds(20));
  }

  private static List<List<Long>> column(BatchReader reader, String field) {
    List<List<Long>> batches = new ArrayList<>();
    for (SharedBatch batch : reader) {
      try (batch) {
        batches.add(LongStream.of(batch.tensor(field).toLongArray()).boxed().toList());
      }
    }
    return batches;
  }

  @AfterEach
  void stop() throws InterruptedException {
    thread.interrupt();
    assertTrue(thread.join(Duration.ofSeconds(20)));
  }

  @Test
  void wholeBatchesKeepTheirShapesAndServingEndsAfterTheEpochs() {
    try (BatchReader reader = serve(twelveRows(), producer -> producer.serve(2)).open()) {
      assertEquals(OptionalLong.of(3), reader.batchCount());
      assertEquals(List.of(4, 8, 12), column(reader, "tokens").stream().map(List::size).toList());
      assertEquals(3, column(reader, "label").size());
      assertThrows(StreamClosedException.class, () -> column(reader, "label"));
    }
    served.join();
  }

  @Test
  void rowsAreCutToAnyBatchSizeAndPaddedOnRequest() {
    BatchReader.Builder stream = serve(twelveRows(), BatchProducer::serve).batchSize(5);
    try (BatchReader reader = stream.open()) {
      String message =
          assertThrows(BatchbusException.class, () -> column(reader, "label")).getMessage();
      assertTrue(message.contains("batch.tokens has rows of unequal shape"), message);
    }
    try (BatchReader reader = stream.padValue("tokens", -1).open();
        SharedBatch batch = reader.iterator().next()) {
      assertEquals(OptionalLong.empty(), reader.batchCount());
      assertArrayEquals(
          new long[] {1, -1, 1, -1, 1, -1, 1, -1, 2, 2}, batch.tensor("tokens").toLongArray());
      assertEquals(List.of("row 0", "row 1", "row 2", "row 3", "row 4"), batch.get("name"));
    }
  }

  @Test
  void aMixedRowIsAsLongAsTheLongerOfItsTwo() {
    Map<String, Object> rows =
        Map.of(
            "audio",
                SharedTensor.of(ElementType.FLOAT32, MemorySegment.ofArray(new float[36]), 4, 9),
            "audio_length", new long[] {2, 9, 5, 1},
            "label", new long[4]);
    try (BatchReader reader =
        serve(List.of(rows), BatchProducer::serve).mixup(1).numClasses(2).open()) {
      assertEquals(List.of(List.of(2L, 9L, 9L, 5L)), column(reader, "audio_length"));
    }
  }

  @Test
  void anOffsetMovesTheFirstRowsToTheEnd() {
    try (BatchReader reader =
        serve(twelveRows(), BatchProducer::serve).fields("label").batchSize(7).offset(3).open()) {
      assertEquals(
          List.of(List.of(3L, 4L, 5L, 6L, 7L, 8L, 9L), List.of(10L, 11L, 0L, 1L, 2L)),
          column(reader, "label"));
    }
  }

  @Test
  void reorderingKeepsEveryBatch() {
    try (BatchReader reader =
        serve(twelveRows(), BatchProducer::serve).fields("label").batchSize(1).reorder(1).open()) {
      List<Long> labels = column(reader, "label").stream().map(List::getFirst).toList();
      assertEquals(LongStream.range(0, 12).boxed().toList(), labels.stream().sorted().toList());
      assertNotEquals(labels.stream().sorted().toList(), labels);
    }
  }

  @Test
  void anExceptionReachesTheReaderWithItsTraceAndThenTheProducer() {
    Iterable<Rows> failing = () -> IntStream.of(0, -2).mapToObj(BatchProducerTest::rows).iterator();
    try (BatchReader reader = serve(failing, BatchProducer::serve).open()) {
      String message =
          assertThrows(StreamFailedException.class, () -> column(reader, "label")).getMessage();
      assertTrue(message.contains("NegativeArraySizeException"), message);
      assertTrue(message.contains("BatchProducerTest.rows("), message);
    }
    assertInstanceOf(
        NegativeArraySizeException.class,
        assertThrows(ExecutionException.class, served::get).getCause());
  }

  @Test
  void whatCannotBeSharedIsRefusedByItsPath() {
    List<Object> batches = List.of(Map.of("meta", List.of(1, Path.of("a"))));
    try (BatchReader reader = serve(batches, BatchProducer::serve).open()) {
      String message =
          assertThrows(StreamFailedException.class, () -> column(reader, "meta")).getMessage();
      assertTrue(message.contains("cannot share batch.meta.1: it is a "), message);
    }
  }

  @Test
  void anInterruptStopsTheStreamOnPurpose() {
    try (BatchReader reader = serve(twelveRows(), BatchProducer::serve).open()) {
      column(reader, "label");
      thread.interrupt();
      served.join();
      assertThrows(StreamClosedException.class, () -> column(reader, "label"));
    }
  }
}
