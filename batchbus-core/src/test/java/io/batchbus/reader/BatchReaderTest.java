package io.batchbus.reader;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.batchbus.BatchbusException;
import io.batchbus.ElementType;
import io.batchbus.StreamClosedException;
import io.batchbus.StreamFailedException;
import io.batchbus.protocol.StreamDirectory;
import io.batchbus.server.StreamServer;
import io.batchbus.server.connection.StartupResponder;
import io.batchbus.server.source.PipelineSettings;
import io.batchbus.source.Field;
import io.batchbus.source.IndexedSource;
import io.batchbus.spec.StreamSettings;
import java.time.Duration;
import java.util.Iterator;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Semaphore;
import java.util.function.LongConsumer;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** What is particular to Java. The conformance suite holds both clients to the promises. */
class BatchReaderTest {
  private static final int ROW_BYTES = 100_000;

  private final Semaphore entered = new Semaphore(0);
  private final CompletableFuture<Void> testOver = new CompletableFuture<>();
  private StreamServer server;

  private BatchReader.Builder serve(LongConsumer beforeSample) {
    IndexedSource source =
        new IndexedSource() {
          @Override
          public long size() {
            return 10;
          }

          @Override
          public List<Field> fields() {
            return List.of(
                new Field("image", ElementType.UINT8, List.of(ROW_BYTES)),
                new Field("label", ElementType.INT64, List.of()));
          }

          @Override
          public String describe(long sample) {
            return "sample " + sample;
          }

          @Override
          public RowWriter newWriter() {
            return (sample, _, _, row) -> {
              beforeSample.accept(sample);
              row.get(0).fill((byte) (200 + sample));
              row.get(1).set(JAVA_LONG, 0, sample);
            };
          }
        };
    StreamSettings settings =
        new StreamSettings(
            false,
            false,
            1,
            0,
            2,
            0,
            Duration.ofSeconds(1),
            OptionalLong.empty(),
            Optional.empty(),
            Optional.empty(),
            Optional.empty(),
            List.of());
    server =
        StreamServer.start(
            StartupResponder.open(StreamDirectory.ofUser().reservation("unit").orElseThrow()),
            new PipelineSettings(source, 1, 0),
            settings);
    return BatchReader.from("unit").batchSize(4);
  }

  private void hang(long sample) {
    entered.release();
    testOver.join();
  }

  @AfterEach
  void stop() {
    testOver.complete(null);
    server.close();
  }

  @Test
  void aTensorTellsItsTypeShapeAndValues() {
    try (BatchReader reader = serve(_ -> {}).open();
        SharedBatch batch = reader.iterator().next()) {
      assertEquals(List.of("image", "label"), batch.fields());
      assertEquals(ElementType.UINT8, batch.tensor("image").type());
      assertArrayEquals(new long[] {4, ROW_BYTES}, batch.tensor("image").shape());
      assertEquals(201, batch.tensor("image").toFloatArray()[ROW_BYTES]);
      assertEquals(3, batch.tensor("label").asByteBuffer().getLong(24));
      assertEquals(201, batch.tensor("image").toLongArray()[ROW_BYTES]);
      assertThrows(IllegalArgumentException.class, () -> batch.tensor("lable"));
    }
  }

  @Test
  void aClosedBatchThrowsInsteadOfShowingAnotherOnesRows() {
    try (BatchReader reader = serve(_ -> {}).open()) {
      SharedBatch batch = reader.iterator().next();
      SharedTensor image = batch.tensor("image");
      batch.close();
      batch.close();
      assertThrows(IllegalStateException.class, () -> image.data().get(JAVA_BYTE, 0));
    }
  }

  @Test
  void fieldsCanBeChosenAndAMisspeltOneIsNamed() {
    BatchReader.Builder options = serve(_ -> {});
    try (BatchReader reader = options.fields("label").open();
        SharedBatch batch = reader.iterator().next()) {
      assertEquals(List.of("label"), batch.fields());
    }
    BatchbusException error = assertThrows(BatchbusException.class, options.fields("lable")::open);
    assertEquals(
        "stream \"unit\" has no field \"lable\". It has: image, label", error.getMessage());
  }

  @Test
  void aPassThatALaterOneReplacedSaysSo() {
    try (BatchReader reader = serve(_ -> {}).open()) {
      Iterator<SharedBatch> earlier = reader.iterator();
      assertTrue(earlier.hasNext());
      reader.iterator().next().close();
      assertThrows(IllegalStateException.class, earlier::next);
    }
  }

  @Test
  void closingTheReaderWakesAThreadThatWaitsForABatch() throws InterruptedException {
    BatchReader reader = serve(this::hang).open();
    CompletableFuture<SharedBatch> waiting = CompletableFuture.supplyAsync(reader.iterator()::next);
    entered.acquire();
    reader.close();
    assertInstanceOf(
        StreamClosedException.class,
        assertThrows(ExecutionException.class, waiting::get).getCause());
  }

  @Test
  void anInterruptEndsTheWaitAndStaysSet() {
    try (BatchReader reader = serve(this::hang).open()) {
      Thread.currentThread().interrupt();
      assertThrows(BatchbusException.class, reader.iterator()::next);
      assertTrue(Thread.interrupted());
    }
  }

  @Test
  void aSampleThatNeverLoadsFailsTheStreamByName() {
    try (BatchReader reader = serve(this::hang).timeout(Duration.ofSeconds(2)).open()) {
      String message =
          assertThrows(StreamFailedException.class, reader.iterator()::next).getMessage();
      assertTrue(message.contains("sample 0 has not loaded in 20 s"), message);
    }
  }

  @Test
  void aCrashInAWorkerReachesTheReader() {
    try (BatchReader reader =
        serve(
                _ -> {
                  throw new OutOfMemoryError("as the test wants");
                })
            .open()) {
      String message =
          assertThrows(StreamFailedException.class, reader.iterator()::next).getMessage();
      assertTrue(message.contains("OutOfMemoryError: as the test wants"), message);
    }
  }
}
