package io.batchbus.serve;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.batchbus.BatchbusException;
import io.batchbus.StreamNotFoundException;
import io.batchbus.pipeline.spec.Option;
import io.batchbus.protocol.StreamControl;
import io.batchbus.protocol.StreamDirectory;
import io.batchbus.reader.BatchReader;
import io.batchbus.reader.SharedBatch;
import io.batchbus.reader.StreamStats;
import java.awt.image.BufferedImage;
import java.io.IOException;
import java.lang.reflect.Method;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import javax.imageio.ImageIO;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.api.io.TempDir;

class BatchServerTest {
  private static final int SAMPLES = 20;

  @TempDir private Path folder;
  private final List<BatchReader> loaded = Collections.synchronizedList(new ArrayList<>());

  @BeforeEach
  void drawImages() throws IOException {
    for (int number = 0; number < SAMPLES; number++) {
      draw("class" + number % 2, number);
    }
  }

  @AfterEach
  void stopStreams() {
    loaded.forEach(BatchReader::close);
    StreamDirectory directory = StreamDirectory.ofUser();
    directory.running().stream()
        .filter(name -> name.startsWith("pets"))
        .forEach(new StreamControl(directory, Duration.ofSeconds(30))::stop);
  }

  private void draw(String label, int number) throws IOException {
    Path file = Files.createDirectories(folder.resolve("pets/" + label)).resolve(number + ".png");
    ImageIO.write(new BufferedImage(4, 4, BufferedImage.TYPE_INT_RGB), "png", file.toFile());
  }

  private BatchServer.Builder pets() {
    return BatchServer.of(folder + "/pets").recipe("cifar-train").threads(1);
  }

  private BatchReader load(BatchServer.Builder stream) {
    BatchReader reader = stream.load().batchSize(8).open();
    loaded.add(reader);
    return reader;
  }

  private String streamOf(BatchServer.Builder stream) {
    return load(stream).stats().name();
  }

  private static List<Long> epoch(BatchReader reader) {
    List<Long> samples = new ArrayList<>();
    for (SharedBatch batch : reader) {
      try (batch) {
        LongStream.of(batch.tensor("index").toLongArray()).forEach(samples::add);
      }
    }
    return samples;
  }

  private static void assertFails(String words, Executable action) {
    String message = assertThrows(BatchbusException.class, action).getMessage();
    assertTrue(message.contains(words), message);
  }

  @Test
  void everyOptionOfServeHasAMethod() {
    List<String> methods =
        Stream.of(BatchServer.Builder.class.getMethods())
            .map(Method::getName)
            .map(name -> name.replace("InMemory", "In").replaceAll("[A-Z]", "-$0"))
            .map(name -> name.toLowerCase(Locale.ROOT))
            .toList();
    assertEquals(
        List.of(),
        Stream.of(Option.values())
            .filter(option -> !option.help.isEmpty() && !methods.contains(option.key()))
            .toList());
  }

  @Test
  void theOptionsReachTheStreamAndItsFigures() {
    double[] weights = new double[SAMPLES];
    weights[3] = 1;
    try (BatchServer server =
            pets()
                .weights(weights)
                .pace(BatchServer.Pace.LOCKSTEP)
                .joinWindow(1e-4)
                .stallTimeout(Duration.ofSeconds(45))
                .onError(BatchServer.OnError.FAIL)
                .start();
        BatchReader reader = BatchReader.from(server.name()).batchSize(8).open()) {
      assertEquals(Collections.nCopies(SAMPLES, 3L), epoch(reader));
      StreamStats stats = reader.stats();
      Map.of("pace", "lockstep", "join-window", "1.0E-4", "on-error", "fail")
          .forEach((name, value) -> assertEquals(value, stats.settings().get(name)));
      assertTrue(stats.settings().get("stall-timeout").startsWith("45"));
      assertEquals("pets", stats.name());
      assertEquals(ProcessHandle.current().pid(), stats.pid());
      assertEquals(SAMPLES, stats.samples().orElseThrow());
      assertTrue(stats.prepared() >= SAMPLES && stats.cacheHitShare().isEmpty());
      StreamStats.ConsumerStats own = stats.consumers().getFirst();
      assertEquals(
          List.of("java", 8, (long) SAMPLES),
          List.of(own.client(), own.batchSize(), own.samplesTaken().orElseThrow()));
    }
  }

  @Test
  void aMissingModuleIsNamedAndLeavesTheNameFree() {
    assertFails("io.batchbus:batchbus-cuda", () -> pets().device("cuda:0").start());
    assertFails("io.batchbus:batchbus-cluster", () -> pets().listen("127.0.0.1:7070").start());
    assertThrows(
        StreamNotFoundException.class,
        () -> BatchReader.from("pets").timeout(Duration.ZERO).open());
  }

  @Test
  void jobsThatLoadAtOnceShareOneStreamUnlessTheirOptionsDiffer() {
    List<CompletableFuture<String>> jobs =
        Stream.of(pets(), pets().size(32), pets().buffer(2), pets().threads(2))
            .map(
                job ->
                    CompletableFuture.supplyAsync(() -> streamOf(job), Thread.ofPlatform()::start))
            .toList();
    String shared = jobs.getFirst().join();
    assertEquals(
        Collections.nCopies(4, shared), jobs.stream().map(CompletableFuture::join).toList());
    assertNotEquals(shared, streamOf(pets().size(16)));
    assertNotEquals(shared, streamOf(pets().seed(0)));
  }

  @Test
  void eachLoadGetsTheSourceAsItIsThen() throws IOException {
    BatchReader early = load(pets());
    draw("class1", SAMPLES);
    BatchReader late = load(pets());
    assertEquals(List.of(SAMPLES, SAMPLES + 1), List.of(epoch(early).size(), epoch(late).size()));
    new StreamControl(StreamDirectory.ofUser(), Duration.ofSeconds(30)).stop(early.stats().name());
    assertEquals(late.stats().name(), streamOf(pets()), "though the first name is free again");
  }

  @Test
  void aJobThatIsAloneRepeatsItsOrderOnlyWithASeed() {
    List<List<Long>> orders = new ArrayList<>();
    for (BatchServer.Builder job : List.of(pets().seed(1), pets().seed(1), pets())) {
      try (BatchReader reader = load(job)) {
        orders.add(epoch(reader));
      }
    }
    assertEquals(orders.get(0), orders.get(1));
    assertNotEquals(orders.get(2), epoch(load(pets().seed(0))));
  }

  @Test
  void aRecipeIsSharedByItsContentButNeverWithCodeInIt() throws IOException {
    Path file = folder.resolve("recipe.toml");
    Files.writeString(file, "image.steps = [{step = 'Resize', size = [2, 3]}]");
    Step resize = Step.of("Resize").with("size", 2, 3);
    assertEquals(
        streamOf(pets().recipe(Recipe.read(file))),
        streamOf(pets().recipe(Recipe.builder().field("image", resize).build())));
    Recipe own = Recipe.builder().field("image", resize, Step.of((_, _, _) -> {})).build();
    assertNotEquals(streamOf(pets().recipe(own)), streamOf(pets().recipe(own)));
    assertThrows(IllegalStateException.class, pets().recipe(own).load().group("job", 0, 2)::open);
  }

  @Test
  void readersWithDifferentRecipesShareOneDecode() {
    List<BatchReader> readers = List.of(load(pets().size(8)), load(pets().size(12)));
    for (BatchReader reader : readers) {
      assertEquals(SAMPLES, epoch(reader).stream().distinct().count());
    }
    assertEquals(SAMPLES, readers.getLast().stats().counters().get("decoded_samples"));
  }

  @Test
  void statsStartALoadedStreamAgainUnlessTheReaderIsClosed() {
    BatchReader reader = load(pets());
    String name = reader.stats().name();
    StreamControl control = new StreamControl(StreamDirectory.ofUser(), Duration.ofSeconds(30));
    control.stop(name);
    assertEquals(name, reader.stats().name());
    reader.close();
    control.stop(name);
    assertThrows(StreamNotFoundException.class, reader::stats);
  }

  @Test
  void loadRefusesANameAMissingSourceAndAFileThatHasChanged() throws IOException {
    assertThrows(IllegalStateException.class, () -> BatchServer.of(".", "named").load());
    assertFails("nothing-here", () -> load(BatchServer.of(folder + "/nothing-here")));
    Path classes = Files.writeString(folder.resolve("classes"), "class0\nclass1\n");
    BatchReader.Builder reader = pets().classes(classes).load();
    Files.writeString(classes, "class1\nclass0\n");
    assertFails("classes has changed", reader::open);
  }
}
