package io.batchbus.djl;

import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.djl.Model;
import ai.djl.engine.Engine;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.core.Linear;
import ai.djl.training.DefaultTrainingConfig;
import ai.djl.training.EasyTrain;
import ai.djl.training.Trainer;
import ai.djl.training.dataset.ArrayDataset;
import ai.djl.training.dataset.Batch;
import ai.djl.training.evaluator.Accuracy;
import ai.djl.training.listener.TrainingListener;
import ai.djl.training.loss.Loss;
import io.batchbus.ElementType;
import io.batchbus.protocol.StreamDirectory;
import io.batchbus.reader.BatchReader;
import io.batchbus.server.StreamServer;
import io.batchbus.server.connection.StartupResponder;
import io.batchbus.server.source.PipelineSettings;
import io.batchbus.source.Field;
import io.batchbus.source.IndexedSource;
import io.batchbus.source.RowSchema;
import io.batchbus.spec.StreamSettings;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class SharedDatasetTest {
  private static final int SAMPLES = 100;
  private static final int FEATURES = 8192;

  /** The half of a row that its label names holds a value that tells the sample. */
  private static final class Halves implements IndexedSource {
    @Override
    public long size() {
      return SAMPLES;
    }

    @Override
    public List<Field> fields() {
      return List.of(
          new Field("image", ElementType.FLOAT32, List.of(FEATURES)),
          new Field("label", ElementType.INT64, List.of()),
          new Field("index", ElementType.INT64, List.of()));
    }

    @Override
    public String describe(long sample) {
      return "sample " + sample;
    }

    @Override
    public RowWriter newWriter() {
      return (sample, _, _, row) -> {
        for (int i = 0; i < FEATURES; i++) {
          row.get(0).setAtIndex(JAVA_FLOAT, i, i % 2 == sample % 2 ? 1 + sample / 128f : 0);
        }
        row.get(1).set(JAVA_LONG, 0, sample % 2);
        row.get(2).set(JAVA_LONG, 0, sample);
      };
    }
  }

  /** Its field {@code mask} has that role, and holds 7 in each pixel. */
  private record Masked(RowSchema.Role role) implements IndexedSource {
    @Override
    public long size() {
      return 1;
    }

    @Override
    public List<Field> fields() {
      return List.of(
          new Field("image", ElementType.FLOAT32, List.of(3, 1, 1)),
          new Field("mask", ElementType.INT64, List.of(1, 1)));
    }

    @Override
    public RowSchema schema() {
      return new RowSchema(List.of(RowSchema.Role.INPUT, role), 0, List.of(), List.of());
    }

    @Override
    public String describe(long sample) {
      return "sample " + sample;
    }

    @Override
    public RowWriter newWriter() {
      return (_, _, _, row) -> row.get(1).set(JAVA_LONG, 0, 7);
    }
  }

  private static StreamServer serve(String name) {
    return serve(name, new Halves());
  }

  private static StreamServer serve(String name, IndexedSource source) {
    StreamSettings settings =
        new StreamSettings(
            true,
            false,
            1,
            0,
            2,
            0,
            Duration.ofSeconds(5),
            OptionalLong.empty(),
            Optional.empty(),
            Optional.empty(),
            Optional.empty(),
            List.of());
    return StreamServer.start(
        StartupResponder.open(StreamDirectory.ofUser().reservation(name).orElseThrow()),
        new PipelineSettings(source, 2, 0),
        settings);
  }

  @Test
  void easyTrainLearnsFromStreamsAndLeavesNoMappingBehind() throws Exception {
    Engine.getInstance().setRandomSeed(1);
    DefaultTrainingConfig config =
        new DefaultTrainingConfig(Loss.softmaxCrossEntropyLoss())
            .addEvaluator(new Accuracy())
            .addTrainingListeners(TrainingListener.Defaults.basic());
    try (StreamServer _ = serve("train");
        StreamServer _ = serve("val");
        SharedDataset train = SharedDataset.of("train", 16);
        SharedDataset validation = SharedDataset.of("val", 30);
        Model model = Model.newInstance("halves")) {
      model.setBlock(Linear.builder().setUnits(2).build());
      try (Trainer trainer = model.newTrainer(config)) {
        trainer.initialize(new Shape(1, FEATURES));
        EasyTrain.fit(trainer, 3, train, validation);
        assertEquals(1, trainer.getTrainingResult().getValidateEvaluation("Accuracy"));
      }
    }
    assertEquals(List.of(), poolMappings());
  }

  @Test
  void aSegmentationMaskIsTheLabelsAndAnyOtherMaskIsData() {
    try (StreamServer _ = serve("scenes", new Masked(RowSchema.Role.MASK));
        StreamServer _ = serve("table", new Masked(RowSchema.Role.OTHER));
        SharedDataset scenes = SharedDataset.of("scenes", 1);
        SharedDataset table = SharedDataset.of("table", 1);
        NDManager manager = NDManager.newBaseManager();
        Batch segmented = scenes.getData(manager).iterator().next();
        Batch plain = table.getData(manager).iterator().next()) {
      assertEquals(new Shape(1, 3, 1, 1), segmented.getData().singletonOrThrow().getShape());
      assertEquals(7, segmented.getLabels().singletonOrThrow().toLongArray()[0]);
      assertEquals(List.of(2, 0), List.of(plain.getData().size(), plain.getLabels().size()));
    }
  }

  @Test
  void anArrayMovedToAnotherManagerOutlivesItsBatchAndItsStream() throws IOException {
    try (NDManager keeper = NDManager.newBaseManager()) {
      List<NDArray> kept = new ArrayList<>();
      try (StreamServer _ = serve("kept");
          SharedDataset dataset = SharedDataset.of("kept", 16);
          NDManager manager = NDManager.newBaseManager()) {
        for (Batch batch : dataset.getData(manager)) {
          kept.add(batch.getData().singletonOrThrow());
          kept.getLast().attach(keeper);
          batch.close();
        }
      }
      List<Float> values = new ArrayList<>();
      for (NDArray images : kept) {
        for (float value : images.max(new int[] {1}).toFloatArray()) {
          values.add(value);
        }
      }
      assertEquals(SAMPLES, values.stream().distinct().count());
      assertTrue(!poolMappings().isEmpty(), "the arrays were copies");
    }
    assertEquals(List.of(), poolMappings());
  }

  @Test
  void aDjlDatasetIsServedAndReadAtAnotherBatchSize() throws Exception {
    try (NDManager manager = NDManager.newBaseManager()) {
      ArrayDataset source =
          new ArrayDataset.Builder()
              .setData(manager.arange(20f).reshape(10, 2), manager.arange(10).gt(4))
              .optLabels(manager.arange(10))
              .setSampling(4, true)
              .build();
      CompletableFuture<Void> served =
          CompletableFuture.runAsync(() -> DatasetProducer.of(source, manager, "djl").serve(2));
      try (SharedDataset shared =
          SharedDataset.of(
              BatchReader.from("djl").batchSize(3).timeout(Duration.ofSeconds(20)).open())) {
        assertEquals(OptionalLong.of(10), shared.size());
        for (int epoch = 0; epoch < 2; epoch++) {
          List<Integer> seen = new ArrayList<>();
          for (Batch batch : shared.getData(manager)) {
            try (batch) {
              NDArray labels = batch.getLabels().singletonOrThrow();
              assertEquals(
                  labels.mul(2).toType(DataType.FLOAT32, true), batch.getData().get(0).get(":, 0"));
              assertEquals(labels.gt(4), batch.getData().get(1));
              IntStream.of(labels.toIntArray()).forEach(seen::add);
            }
          }
          assertEquals(IntStream.range(0, 10).boxed().toList(), seen.stream().sorted().toList());
        }
      }
      served.get();
    }
  }

  @Test
  void aRandomAccessDatasetServesSubsetsAndResumesWithoutWaitingForAnybody() throws Exception {
    try (NDManager manager = NDManager.newBaseManager()) {
      ArrayDataset source =
          new ArrayDataset.Builder()
              .setData(manager.arange(40))
              .optLabels(manager.arange(40))
              .setSampling(4, false)
              .build();
      CompletableFuture<Void> served =
          CompletableFuture.runAsync(
              () -> DatasetProducer.of(source.subDataset(10, 40), manager, "indexed").serve(1));
      BatchReader.Builder options = BatchReader.from("indexed").timeout(Duration.ofSeconds(20));
      try (SharedDataset paused = SharedDataset.of(options.open());
          SharedDataset resumed = SharedDataset.of(options.subset(1, 2, 5, 29).open())) {
        paused.getData(manager).iterator().next().close();
        resumed.restore(paused.state());
        List<Integer> seen = new ArrayList<>();
        for (Batch batch : resumed.getData(manager)) {
          IntStream.of(batch.getLabels().head().toIntArray()).forEach(seen::add);
        }
        assertEquals(List.of(15, 39), seen);
      }
      served.get();
    }
  }

  private static List<String> poolMappings() throws IOException {
    return Files.readAllLines(Path.of("/proc/self/maps")).stream()
        .filter(line -> line.contains("memfd:batchbus"))
        .toList();
  }
}
