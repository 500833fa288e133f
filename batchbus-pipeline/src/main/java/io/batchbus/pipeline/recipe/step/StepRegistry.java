package io.batchbus.pipeline.recipe.step;

import io.batchbus.pipeline.recipe.step.StepSequence.Choice;
import io.batchbus.pipeline.recipe.step.StepSequence.Node;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.Stream;

/**
 * The steps that a kind of field can have.
 *
 * @param stages no step may follow one of a later stage
 * @param custom adapts a user's step, which stands in a stage from 1 to {@code lastCustomStage}
 */
public record StepRegistry<T>(
    List<List<StepType<T>>> stages, Function<CustomStep, T> custom, int lastCustomStage) {
  /** The key of a step's name. */
  public static final String NAME = "step";

  private static final String APPLY = "RandomApply";
  private static final String CHOICE = "RandomChoice";
  private static final int MAX_STEPS = 200;

  /** Returns the name of a step, which is a text or a table. */
  public static String nameOf(RecipeValue step) {
    RecipeValue name = step.entries().getOrDefault(NAME, step);
    if (name.content() instanceof String || name.content() instanceof CustomStep) {
      return name.content().toString();
    }
    throw name.mistake(
        "%s is no step. Write \"Name\", or { step = \"Name\", option = value }"
            .formatted(step.brief()));
  }

  public List<String> names() {
    return Stream.concat(
            stages.stream().flatMap(List::stream).map(StepType::name), Stream.of(APPLY, CHOICE))
        .distinct()
        .toList();
  }

  /** Checks the steps. The advice may explain a name that belongs elsewhere. */
  public StepSequence<T> read(List<RecipeValue> steps, Function<String, Optional<String>> advice) {
    StepParser parser = new StepParser(advice);
    return new StepSequence<>(parser.all(steps, false), parser.parsed, parser.isRandom);
  }

  private final class StepParser {
    private final List<StepSequence.Step<T>> parsed = new ArrayList<>();
    private final Function<String, Optional<String>> advice;
    private final Set<String> slots = new HashSet<>();
    private boolean isRandom;
    private int count;
    private int stage;
    private String firstOfStage = "";

    StepParser(Function<String, Optional<String>> advice) {
      this.advice = advice;
    }

    List<Node<T>> all(List<RecipeValue> steps, boolean isNested) {
      List<Node<T>> nodes = new ArrayList<>();
      steps.forEach(step -> nodes.addAll(one(step, isNested)));
      return nodes;
    }

    private List<Node<T>> one(RecipeValue step, boolean isNested) {
      if (++count > MAX_STEPS) {
        throw step.mistake("a field may have at most %d steps".formatted(MAX_STEPS));
      }
      String name = nameOf(step);
      RecipeValue written = step.entries().getOrDefault(NAME, step);
      if (written.content() instanceof CustomStep own) {
        enter(Math.clamp(stage, 1, lastCustomStage), name, step);
        isRandom = true;
        double chance = StepOptions.ofStep(step, List.of("p")).number("p", 0, 1, 1);
        return maybe(chance, List.of(named(custom.apply(own), name, step)));
      }
      if (name.equals(APPLY) || name.equals(CHOICE)) {
        StepOptions options = StepOptions.ofStep(step, List.of("steps", "p"));
        List<RecipeValue> inner = options.get("steps").items();
        return name.equals(APPLY)
            ? maybe(options.number("p", 0, 1, 0.5), all(inner, true))
            : choice(options, inner);
      }
      // A step that is in several stages stays in the current one if it can.
      for (int i = 0; i < stages.size(); i++) {
        int place = (stage + i) % stages.size();
        for (StepType<T> type : stages.get(place)) {
          if (type.name().equals(name)) {
            enter(place, name, step);
            return make(type, step, isNested);
          }
        }
      }
      String hint = NearestName.hint(name, names());
      String why = advice.apply(name).orElse("there is no step \"%s\". %s".formatted(name, hint));
      throw written.mistake(why);
    }

    private void enter(int place, String name, RecipeValue step) {
      if (place < stage) {
        throw step.mistake("%s comes after %s. Put it before that".formatted(name, firstOfStage));
      }
      if (place > stage) {
        stage = place;
        firstOfStage = name;
      }
    }

    private List<Node<T>> make(StepType<T> type, RecipeValue step, boolean isNested) {
      StepOptions options = StepOptions.ofStep(step, type.options());
      if (isNested && type.chance().isEmpty()) {
        throw options.mistake(
            "cannot be left to chance. Move it out of " + APPLY + " or " + CHOICE);
      }
      if (!type.slot().isEmpty() && !slots.add(type.slot())) {
        throw options.mistake("is the field's second %s. Drop one".formatted(type.slot()));
      }
      isRandom |= type.isRandom();
      return maybe(
          type.chance().isEmpty() ? 1 : options.number("p", 0, 1, type.chance().orElseThrow()),
          List.of(named(type.factory().apply(options), type.name(), step)));
    }

    private Node<T> named(T step, String name, RecipeValue written) {
      parsed.add(new StepSequence.Step<>(parsed.size(), name, written.toString(), step));
      return parsed.getLast();
    }

    private List<Node<T>> maybe(double chance, List<Node<T>> nodes) {
      isRandom |= chance > 0 && chance < 1;
      return chance == 1 ? nodes : List.of(new Choice<>(List.of(chance), List.of(nodes)));
    }

    private List<Node<T>> choice(StepOptions options, List<RecipeValue> inner) {
      List<Double> weights =
          options.has("p")
              ? options.numbers("p", 0, 1e9, inner.size())
              : Collections.nCopies(inner.size(), 1.0);
      double sum = weights.stream().mapToDouble(weight -> weight).sum();
      if (sum == 0) {
        throw options.mistake("needs a step with a p above 0");
      }
      isRandom = true;
      return List.of(
          new Choice<>(
              weights.stream().map(weight -> weight / sum).toList(),
              inner.stream().map(branch -> all(branch.items(), true)).toList()));
    }
  }
}
