package io.batchbus.serve;

import io.batchbus.pipeline.recipe.step.CustomStep;
import io.batchbus.pipeline.recipe.step.RecipeValue;
import io.batchbus.pipeline.recipe.step.StepRegistry;
import java.lang.reflect.Array;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * A step of a {@link Recipe}, with the names that it has in a recipe file. It is immutable.
 *
 * {@snippet :
 * Step crop = Step.of("RandomResizedCrop").with("size", 224).with("scale", 0.2, 1.0);
 * }
 */
public final class Step {
  final Map<String, Object> table;

  private Step(Map<String, Object> table) {
    this.table = table;
  }

  /** Returns the built-in step of that name. It is checked when its recipe is built. */
  public static Step of(String name) {
    return new Step(Map.of(StepRegistry.NAME, name));
  }

  /**
   * Returns a step of your own. Its only option is {@code p}, the probability that it is applied.
   */
  public static Step of(Transform own) {
    String name = own.getClass().getName().replaceFirst("\\$\\$Lambda.*", "'s lambda");
    return new Step(Map.of(StepRegistry.NAME, new CustomStep(name, own::apply)));
  }

  /**
   * Returns a copy with an option: a number, String, Path or Step, or several as a list or an
   * array.
   *
   * @param more further values, which make the option a list
   * @throws IllegalArgumentException if the option is {@code step}, the name
   */
  public Step with(String option, Object value, Object... more) {
    if (option.equals(StepRegistry.NAME)) {
      throw new IllegalArgumentException("a step keeps its name. Make another with Step.of");
    }
    Map<String, Object> changed = new LinkedHashMap<>(table);
    changed.put(
        option,
        plain(
            more.length == 0 ? value : Stream.concat(Stream.of(value), Stream.of(more)).toList()));
    return new Step(changed);
  }

  private static Object plain(Object value) {
    return switch (value) {
      case Step step -> step.table;
      case List<?> items -> items.stream().map(Step::plain).toList();
      case Object array when array.getClass().isArray() ->
          IntStream.range(0, Array.getLength(array))
              .mapToObj(n -> plain(Array.get(array, n)))
              .toList();
      default -> value;
    };
  }

  @Override
  public String toString() {
    return RecipeValue.of(table).toString();
  }
}
