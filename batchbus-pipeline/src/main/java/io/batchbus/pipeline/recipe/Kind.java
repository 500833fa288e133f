package io.batchbus.pipeline.recipe;

import java.util.List;
import java.util.OptionalDouble;
import java.util.function.Function;
import java.util.stream.Stream;

/**
 * A step that recipes can name.
 *
 * @param chance the usual {@code p}. Only a step that keeps the shape has one, and may be skipped
 * @param slot not empty if a field may have only one step with it
 */
public record Kind<T>(
    String name,
    List<String> options,
    Function<Options, T> maker,
    boolean isRandom,
    OptionalDouble chance,
    String slot) {

  /** Takes the names of the options between spaces. */
  public static <T> Kind<T> of(String name, String options, Function<Options, T> maker) {
    List<String> names = options.isEmpty() ? List.of() : List.of(options.split(" ", -1));
    return new Kind<>(name, names, maker, false, OptionalDouble.empty(), "");
  }

  public Kind<T> random() {
    return new Kind<>(name, options, maker, true, chance, slot);
  }

  public Kind<T> byChance(double usual) {
    List<String> withP = Stream.concat(options.stream(), Stream.of("p")).toList();
    return new Kind<>(name, withP, maker, isRandom, OptionalDouble.of(usual), slot);
  }

  public Kind<T> once(String what) {
    return new Kind<>(name, options, maker, isRandom, chance, what);
  }
}
