package io.batchbus.pipeline.transform;

import io.batchbus.source.BadSampleException;
import io.batchbus.source.SampleRandom;
import java.util.List;
import java.util.Optional;
import java.util.OptionalInt;

/** What is done to each image to make it a tensor. */
public final class Recipe {
  public static final List<String> NAMES =
      List.of("imagenet-train", "imagenet-eval", "cifar-train", "cifar-eval");

  private final Normalize normalize;
  private final List<Step> steps;

  Recipe(Normalize normalize, Step... steps) {
    this.normalize = normalize;
    this.steps = List.of(steps);
  }

  /** Returns one of {@link #NAMES}. With another size, its other lengths keep their proportions. */
  public static Recipe named(String name, OptionalInt chosenSide) {
    int side = chosenSide.orElse(name.startsWith("cifar") ? 32 : 224);
    Size size = new Size(side, side);
    Step flip = new RandomHorizontalFlip(0.5);
    Step centre = new CenterCrop(size);
    return switch (name) {
      case "imagenet-train" ->
          new Recipe(
              Normalize.IMAGENET, new RandomResizedCrop(size, 0.08, 1, 3.0 / 4, 4.0 / 3), flip);
      case "imagenet-eval" -> new Recipe(Normalize.IMAGENET, new Resize(side * 256 / 224), centre);
      case "cifar-train" ->
          new Recipe(
              Normalize.CIFAR, new Resize(side), centre, new RandomCrop(size, side / 8), flip);
      case "cifar-eval" -> new Recipe(Normalize.CIFAR, new Resize(side), centre);
      default -> throw new IllegalArgumentException("no recipe is named " + name);
    };
  }

  /** Returns the size of the output, unless that depends on the image. */
  public Optional<Size> size() {
    Optional<Size> size = Optional.empty();
    for (Step step : steps) {
      size =
          switch (step) {
            case CenterCrop crop -> Optional.of(crop.size());
            case RandomCrop crop -> Optional.of(crop.size());
            case RandomResizedCrop crop -> Optional.of(crop.size());
            case Stretch stretch -> Optional.of(stretch.size());
            case Resize _ -> Optional.empty();
            case RandomHorizontalFlip _ -> size;
          };
    }
    return size;
  }

  /** Returns whether it is a training recipe, with random steps. */
  public boolean augments() {
    return steps.stream()
        .anyMatch(
            step ->
                !(step instanceof CenterCrop || step instanceof Resize || step instanceof Stretch));
  }

  public Normalize normalize() {
    return normalize;
  }

  public Geometry geometry(int width, int height, SampleRandom random) throws BadSampleException {
    Geometry geometry = new Geometry(Axis.whole(width), Axis.whole(height));
    for (Step step : steps) {
      geometry = step.apply(geometry, random);
    }
    return geometry;
  }
}
