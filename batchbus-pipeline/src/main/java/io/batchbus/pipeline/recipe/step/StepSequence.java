package io.batchbus.pipeline.recipe.step;

import io.batchbus.source.SampleRandom;
import java.util.ArrayList;
import java.util.List;

/**
 * The steps of one field, some of which are taken only by chance.
 *
 * @param all every step, taken by chance or not, at its {@link Step#place}
 */
public record StepSequence<T>(List<Node<T>> nodes, List<Step<T>> all, boolean isRandom) {
  /** A step, or a choice between some. */
  public sealed interface Node<T> {}

  /** A step, with its place among the field's steps, its name, and all of its text. */
  public record Step<T>(int place, String name, String text, T op) implements Node<T> {}

  /** If the odds add up to less than 1, the rest is the chance that no branch is taken. */
  record Choice<T>(List<Double> odds, List<List<Node<T>>> branches) implements Node<T> {}

  /** Returns the steps of that class that every sample takes. */
  public <R> List<R> certain(Class<R> type) {
    List<R> steps = new ArrayList<>();
    for (Node<T> node : nodes) {
      if (node instanceof Step<T> step && type.isInstance(step.op)) {
        steps.add(type.cast(step.op));
      }
    }
    return steps;
  }

  /**
   * Returns the steps that one sample takes. It draws one number, however many choices there are,
   * so that sequences which begin alike take the same steps there, with the same later numbers.
   */
  public List<Step<T>> draw(SampleRandom random) {
    List<Step<T>> steps = new ArrayList<>();
    draw(nodes, random.nextLong(), steps);
    return steps;
  }

  private static <T> void draw(List<Node<T>> nodes, long firstBits, List<Step<T>> steps) {
    long bits = firstBits;
    for (Node<T> node : nodes) {
      switch (node) {
        case Step<T> step -> steps.add(step);
        case Choice<T>(List<Double> odds, List<List<Node<T>>> branches) -> {
          double left = SampleRandom.fractionOf(bits);
          for (int branch = 0; branch < odds.size() && left >= 0; branch++) {
            left -= odds.get(branch);
            if (left < 0) {
              draw(branches.get(branch), SampleRandom.hash(bits, 1), steps);
            }
          }
          bits = SampleRandom.hash(bits, 0);
        }
      }
    }
  }
}
