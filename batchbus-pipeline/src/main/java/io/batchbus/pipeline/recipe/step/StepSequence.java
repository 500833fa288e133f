package io.batchbus.pipeline.recipe.step;

import io.batchbus.source.SampleRandom;
import java.util.ArrayList;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Objects;
import java.util.function.Function;

/** The steps of one field, some of which are taken only by chance. */
public record StepSequence<T>(
    List<Node<T>> nodes, boolean isRandom, IdentityHashMap<T, String> names) {
  /** A step, or a choice between some. */
  public sealed interface Node<T> {}

  record Always<T>(T step) implements Node<T> {}

  /** What the odds lack to 1 is the chance of no branch. */
  record Choice<T>(List<Double> odds, List<List<Node<T>>> branches) implements Node<T> {}

  /** Returns the steps that every sample takes. */
  public List<T> certain() {
    List<T> steps = new ArrayList<>();
    for (Node<T> node : nodes) {
      if (node instanceof Always<T>(T step)) {
        steps.add(step);
      }
    }
    return steps;
  }

  /** Returns the steps that one sample takes. */
  public List<T> draw(SampleRandom random) {
    List<T> steps = new ArrayList<>();
    draw(nodes, random, steps);
    return steps;
  }

  private static <T> void draw(List<Node<T>> nodes, SampleRandom random, List<T> steps) {
    for (Node<T> node : nodes) {
      switch (node) {
        case Always<T>(T step) -> steps.add(step);
        case Choice<T>(List<Double> odds, List<List<Node<T>>> branches) -> {
          double left = random.between(0, 1);
          for (int branch = 0; branch < odds.size() && left >= 0; branch++) {
            left -= odds.get(branch);
            if (left < 0) {
              draw(branches.get(branch), random, steps);
            }
          }
        }
      }
    }
  }

  public <R> StepSequence<R> map(Function<T, R> change) {
    IdentityHashMap<R, String> renamed = new IdentityHashMap<>();
    Function<T, R> naming =
        step -> {
          R changed = change.apply(step);
          renamed.put(changed, nameOf(step));
          return changed;
        };
    return new StepSequence<>(map(nodes, naming), isRandom, renamed);
  }

  /** Returns what the recipe calls one of its steps. */
  public String nameOf(T step) {
    return Objects.requireNonNull(names.get(step));
  }

  private static <T, R> List<Node<R>> map(List<Node<T>> nodes, Function<T, R> change) {
    List<Node<R>> changed = new ArrayList<>();
    for (Node<T> node : nodes) {
      changed.add(
          switch (node) {
            case Always<T>(T step) -> new Always<>(change.apply(step));
            case Choice<T>(List<Double> odds, List<List<Node<T>>> branches) ->
                new Choice<>(odds, branches.stream().map(branch -> map(branch, change)).toList());
          });
    }
    return changed;
  }
}
