package io.batchbus.pipeline.transform;

import io.batchbus.BatchbusException;
import io.batchbus.text.Printable;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * Reads the recipe that the Python client spells for a torchvision {@code Compose}: steps between
 * commas, each a name and numbers, as in {@code Resize 256, CenterCrop 224 224}. Widths come first.
 */
public final class StepList {
  private final String name;
  private final double[] numbers;

  private StepList(String step) {
    String[] words = step.strip().split(" +", -1);
    name = Printable.of(words[0]);
    try {
      numbers = Arrays.stream(words).skip(1).mapToDouble(Double::parseDouble).toArray();
    } catch (NumberFormatException e) {
      throw new BatchbusException(
          "the recipe's %s has a value that is no finite number".formatted(name), e);
    }
  }

  public static Recipe parse(String text) {
    List<Step> steps = new ArrayList<>();
    Normalize normalize = Normalize.NONE;
    String last = "";
    String noResizeAfter = "";
    for (String part : text.isBlank() ? new String[0] : text.split(",", -1)) {
      StepList words = new StepList(part);
      if (last.equals("Normalize")) {
        throw words.refusal("comes after Normalize. Put Normalize last, and only once");
      }
      last = words.name;
      if (last.equals("Normalize")) {
        normalize = words.normalize();
        continue;
      }
      Step step = words.step();
      boolean resizes = last.contains("Resize");
      if (resizes && !noResizeAfter.isEmpty()) {
        throw words.refusal(
            "comes after %s, and the built-in pipeline resizes once, before any padding. Drop one"
                .formatted(noResizeAfter));
      }
      if (resizes || (step instanceof RandomCrop crop && crop.padding() > 0)) {
        noResizeAfter = last;
      }
      steps.add(step);
    }
    return new Recipe(normalize, steps.toArray(Step[]::new));
  }

  private Step step() {
    return switch (name) {
      case "Resize" -> numbers.length == 1 ? new Resize(side(0)) : new Stretch(size());
      case "CenterCrop" -> new CenterCrop(size());
      case "RandomCrop" -> new RandomCrop(size(), (int) number(2, 0, Size.MAX_SIDE));
      case "RandomHorizontalFlip" -> new RandomHorizontalFlip(number(0, 0, 1));
      case "RandomResizedCrop" ->
          new RandomResizedCrop(
              size(),
              number(2, 0, 1e3),
              number(3, 0, 1e3),
              number(4, 1e-3, 1e3),
              number(5, 1e-3, 1e3));
      default -> throw refusal("is not a step of the built-in pipeline");
    };
  }

  private Normalize normalize() {
    return new Normalize(channels(0, -1e6), channels(3, 1e-6));
  }

  private List<Double> channels(int first, double least) {
    return List.of(
        number(first, least, 1e6), number(first + 1, least, 1e6), number(first + 2, least, 1e6));
  }

  private Size size() {
    return new Size(side(0), side(1));
  }

  private int side(int place) {
    return (int) number(place, 1, Size.MAX_SIDE);
  }

  private double number(int place, double least, double most) {
    if (place >= numbers.length) {
      throw refusal("lacks a number");
    }
    if (numbers[place] >= least && numbers[place] <= most) {
      return numbers[place];
    }
    throw refusal("has %s where it must have %s to %s".formatted(numbers[place], least, most));
  }

  private BatchbusException refusal(String why) {
    return new BatchbusException("the recipe's " + name + " " + why);
  }
}
