package io.batchbus.examples;

import ai.djl.Model;
import ai.djl.engine.Engine;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Activation;
import ai.djl.nn.Block;
import ai.djl.nn.Parameter;
import ai.djl.nn.SequentialBlock;
import ai.djl.nn.convolutional.Conv2d;
import ai.djl.nn.core.Linear;
import ai.djl.nn.norm.BatchNorm;
import ai.djl.nn.pooling.Pool;
import ai.djl.training.DefaultTrainingConfig;
import ai.djl.training.EasyTrain;
import ai.djl.training.Trainer;
import ai.djl.training.evaluator.Accuracy;
import ai.djl.training.initializer.XavierInitializer;
import ai.djl.training.listener.TrainingListener;
import ai.djl.training.loss.Loss;
import ai.djl.training.optimizer.Optimizer;
import ai.djl.training.tracker.Tracker;
import ai.djl.translate.TranslateException;
import io.batchbus.djl.SharedDataset;
import java.io.IOException;

/**
 * Trains the network of {@code examples/pytorch/train_cifar.py} with DJL, on the streams {@code
 * cifar-train} and {@code cifar-test}. Arguments: the epochs and the seed.
 */
final class TrainCifar {
  private static final int BATCH_SIZE = 50;
  private static final float LEARNING_RATE = 0.003f;

  private TrainCifar() {}

  static void main(String[] arguments) throws IOException, TranslateException {
    int epochs = arguments.length > 0 ? Integer.parseInt(arguments[0]) : 15;
    Engine.getInstance().setRandomSeed(arguments.length > 1 ? Integer.parseInt(arguments[1]) : 0);
    try (SharedDataset train = SharedDataset.of("cifar-train", BATCH_SIZE);
        SharedDataset test = SharedDataset.of("cifar-test", 250);
        Model model = Model.newInstance("cifar")) {
      model.setBlock(network());
      int steps = epochs * (int) Math.ceilDiv(train.size().orElseThrow(), BATCH_SIZE);
      try (Trainer trainer = model.newTrainer(config(steps))) {
        trainer.initialize(new Shape(BATCH_SIZE, 3, 32, 32));
        EasyTrain.fit(trainer, epochs, train, test);
        IO.println("accuracy " + trainer.getTrainingResult().getValidateEvaluation("Accuracy"));
      }
    }
  }

  private static Block network() {
    SequentialBlock network = new SequentialBlock();
    for (int channels : new int[] {16, 32, 64}) {
      network
          .add(
              Conv2d.builder()
                  .setFilters(channels)
                  .setKernelShape(new Shape(3, 3))
                  .optPadding(new Shape(1, 1))
                  .optBias(false)
                  .build())
          .add(BatchNorm.builder().build())
          .add(Activation.reluBlock())
          .add(Pool.maxPool2dBlock(new Shape(2, 2)));
    }
    return network.add(Pool.globalAvgPool2dBlock()).add(Linear.builder().setUnits(10).build());
  }

  private static DefaultTrainingConfig config(int steps) {
    Tracker rate =
        Tracker.cosine().setBaseValue(LEARNING_RATE).optFinalValue(0).setMaxUpdates(steps).build();
    // PyTorch's default: uniform within 1 / sqrt(inputs).
    XavierInitializer weights =
        new XavierInitializer(
            XavierInitializer.RandomType.UNIFORM, XavierInitializer.FactorType.IN, 1);
    return new DefaultTrainingConfig(Loss.softmaxCrossEntropyLoss())
        .optOptimizer(Optimizer.adam().optLearningRateTracker(rate).build())
        .optInitializer(weights, Parameter.Type.WEIGHT)
        .addEvaluator(new Accuracy())
        .addTrainingListeners(TrainingListener.Defaults.basic());
  }
}
