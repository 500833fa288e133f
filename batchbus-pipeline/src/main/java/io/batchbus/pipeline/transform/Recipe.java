package io.batchbus.pipeline.transform;

import io.batchbus.BatchbusException;
import io.batchbus.source.SampleRandom;
import io.batchbus.text.Printable;
import java.util.List;
import java.util.OptionalInt;

/** What is done to each image to make it a square tensor. */
public final class Recipe {
  public static final List<String> NAMES =
      List.of("imagenet-train", "imagenet-eval", "cifar-train", "cifar-eval");

  private final int size;
  private final boolean augments;
  private final Normalize normalize;
  private final List<Step> steps;

  private Recipe(int size, boolean augments, Normalize normalize, Step... steps) {
    this.size = size;
    this.augments = augments;
    this.normalize = normalize;
    this.steps = List.of(steps);
  }

  /** Returns a built-in recipe. With another size, its other lengths keep their proportions. */
  public static Recipe named(String name, OptionalInt chosenSize) {
    int size = chosenSize.orElse(name.startsWith("cifar") ? 32 : 224);
    Step flip = new RandomHorizontalFlip();
    Step centre = new CenterCrop(size);
    return switch (name) {
      case "imagenet-train" ->
          new Recipe(size, true, Normalize.IMAGENET, new RandomResizedCrop(size), flip);
      case "imagenet-eval" ->
          new Recipe(size, false, Normalize.IMAGENET, new Resize(size * 256 / 224), centre);
      case "cifar-train" ->
          new Recipe(
              size,
              true,
              Normalize.CIFAR,
              new Resize(size),
              centre,
              new RandomCrop(size, size / 8),
              flip);
      case "cifar-eval" -> new Recipe(size, false, Normalize.CIFAR, new Resize(size), centre);
      default ->
          throw new BatchbusException(
              "no recipe is named \"%s\". Choose one of: %s"
                  .formatted(Printable.of(name), String.join(", ", NAMES)));
    };
  }

  public int size() {
    return size;
  }

  /** Returns whether it is a training recipe, with random steps. */
  public boolean augments() {
    return augments;
  }

  public Normalize normalize() {
    return normalize;
  }

  public Geometry geometry(int width, int height, SampleRandom random) {
    Geometry geometry = new Geometry(Axis.whole(width), Axis.whole(height));
    for (Step step : steps) {
      geometry = step.apply(geometry, random);
    }
    return geometry;
  }
}
