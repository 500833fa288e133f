package io.batchbus.pipeline.stage;

import io.batchbus.ElementType;
import io.batchbus.pipeline.recipe.step.RecipeValue;
import io.batchbus.pipeline.recipe.step.StepOptions;
import io.batchbus.pipeline.sample.Chain;
import java.awt.Dimension;
import java.awt.image.BufferedImage;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * The part of a field's steps that runs in Python. The Python client writes it as one step.
 *
 * @param step has the {@code host} that holds the functions, the number of this {@code call} there,
 *     the {@code names} of the functions, the digests of their {@code groups}, whether they may be
 *     {@code random}, the options of the {@code input} that they take, and the {@code mean} and
 *     {@code std} that they end with
 * @param draws chooses its random numbers. No other call of the recipe has the same
 * @param wanted the element type that the job has asked for
 */
public record PythonCall(
    String field,
    String source,
    StepOptions step,
    long draws,
    Optional<ElementType> wanted,
    boolean isChannelsLast)
    implements StageCall, Chain {
  public static final String STEP = "Python";

  private static final List<String> OPTIONS =
      List.of("host", "call", "names", "groups", "random", "input", "mean", "std");

  public static StepOptions optionsOf(RecipeValue step) {
    return StepOptions.ofStep(step, OPTIONS);
  }

  /** Returns the options with which the native steps before it make its input. */
  public static RecipeValue inputOf(StepOptions step) {
    return step.has("input") ? step.get("input") : RecipeValue.of(Map.of());
  }

  /** Returns the identity of all the recipe's functions, which names their host's socket. */
  public String host() {
    if (!step.text("host").matches("[0-9a-f]{1,64}")) {
      throw step.mustBe("host", "a digest");
    }
    return step.text("host");
  }

  public boolean isRandom() {
    return step.isOn("random");
  }

  int number() {
    return step.integer("call", 0, Integer.MAX_VALUE);
  }

  /** Returns, for each group of functions, a digest of it and of all earlier ones. */
  List<String> groups() {
    return step.get("groups").items().stream().map(each -> "" + each.content()).toList();
  }

  /** Names the function at that place, or all of them if there is none. */
  String nameOf(long place) {
    List<String> names = step.get("names").items().stream().map(n -> "" + n.content()).toList();
    return place >= 0 && place < names.size() ? names.get((int) place) : String.join(", ", names);
  }

  @Override
  public ElementType type() {
    return wanted.orElse(ElementType.FLOAT32);
  }

  @Override
  public List<Double> mean() {
    return numbers("mean");
  }

  @Override
  public List<Double> deviation() {
    return numbers("std");
  }

  private List<Double> numbers(String name) {
    return step.has(name)
        ? step.numbers(name, -Double.MAX_VALUE, Double.MAX_VALUE, step.get(name).items().size())
        : List.of();
  }

  /** What its values mean is unknown, so there is nothing to show. */
  @Override
  public List<BufferedImage> preview(float[] values, List<Integer> shape) {
    return List.of();
  }

  @Override
  public Dimension previewSize() {
    return new Dimension();
  }
}
