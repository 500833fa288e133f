package io.batchbus.pipeline.recipe.step;

import java.util.List;
import java.util.OptionalDouble;
import java.util.function.Function;
import java.util.stream.Stream;

/**
 * A step that recipes can name.
 *
 * @param chance the default {@code p}. Only a step that keeps the shape has one, and may be skipped
 * @param slot not empty if a field may have only one step with it
 */
public record StepType<T>(
    String name,
    List<String> options,
    Function<StepOptions, T> factory,
    boolean isRandom,
    OptionalDouble chance,
    String slot) {

  /** Takes the names of the options between spaces. */
  public static <T> StepType<T> of(String name, String options, Function<StepOptions, T> factory) {
    List<String> names = options.isEmpty() ? List.of() : List.of(options.split(" ", -1));
    return new StepType<>(name, names, factory, false, OptionalDouble.empty(), "");
  }

  public StepType<T> random() {
    return new StepType<>(name, options, factory, true, chance, slot);
  }

  public StepType<T> byChance(double defaultChance) {
    List<String> withP = Stream.concat(options.stream(), Stream.of("p")).toList();
    return new StepType<>(name, withP, factory, isRandom, OptionalDouble.of(defaultChance), slot);
  }

  public StepType<T> once(String what) {
    return new StepType<>(name, options, factory, isRandom, chance, what);
  }
}
