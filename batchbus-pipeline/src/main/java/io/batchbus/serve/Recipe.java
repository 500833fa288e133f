package io.batchbus.serve;

import io.batchbus.ElementType;
import io.batchbus.pipeline.recipe.CheckedRecipe;
import io.batchbus.pipeline.recipe.RecipeFile;
import io.batchbus.pipeline.recipe.step.CustomStep;
import io.batchbus.pipeline.recipe.step.RecipeValue;
import io.batchbus.pipeline.spec.Option;
import io.batchbus.pipeline.spec.RecipeJson;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.Stream;

/**
 * The fields that are made of each sample, and their steps. It is immutable, and has been checked
 * as far as that needs no data: a mistake is a {@link io.batchbus.BatchbusException}.
 *
 * {@snippet :
 * Recipe recipe =
 *     Recipe.builder()
 *         .field("image", Step.of("RandomResizedCrop").with("size", 224), Step.of("RandAugment"))
 *         .views(2)
 *         .build();
 * }
 */
public final class Recipe {
  private final RecipeValue written;
  private final Path folder;

  private Recipe(RecipeValue written, Path folder) {
    this.written = written;
    this.folder = folder;
    var _ = as(Optional.empty());
  }

  /**
   * Reads a recipe file. Its relative paths start from its folder.
   *
   * @throws io.batchbus.BatchbusException if it cannot be read, or has a mistake
   */
  public static Recipe read(Path file) {
    return new Recipe(RecipeFile.read(file), file.toAbsolutePath().resolveSibling(""));
  }

  /** Starts a recipe without fields. Its relative paths start from the working folder. */
  public static Builder builder() {
    return new Builder();
  }

  CheckedRecipe as(Optional<ElementType> type) {
    return CheckedRecipe.of(written, folder, type);
  }

  /** Puts it among the options, for other processes to compare. Returns false if it has code. */
  boolean addTo(Map<Option, String> options) {
    if (hasCustomStep(written)) {
      return false;
    }
    options.put(Option.RECIPE_JSON, RecipeJson.write(written));
    options.put(Option.RECIPE_FOLDER, folder.toString());
    return true;
  }

  private static boolean hasCustomStep(RecipeValue value) {
    return value.content() instanceof CustomStep
        || (value.isList() ? value.items() : value.entries().values())
            .stream().anyMatch(Recipe::hasCustomStep);
  }

  /** Returns one line, which is equal for a file and a builder that say the same. */
  @Override
  public String toString() {
    return as(Optional.empty()).toString();
  }

  /**
   * Collects fields. Each option belongs to the last {@link #field} before it, and throws {@link
   * IllegalStateException} if there is none.
   */
  public static final class Builder {
    private final LinkedHashMap<String, Map<String, Object>> fields = new LinkedHashMap<>();

    private Builder() {}

    /**
     * Adds a field that those steps make, in their order.
     *
     * @throws IllegalArgumentException if the recipe already has a field of that name
     */
    public Builder field(String name, Step... steps) {
      if (fields.putIfAbsent(Objects.requireNonNull(name), new HashMap<>()) != null) {
        throw new IllegalArgumentException("the recipe already has the field " + name);
      }
      return set("steps", Stream.of(steps).map(step -> step.table).toList());
    }

    /** Sets what it is made of: image, audio or video, or for a model alone an earlier field. */
    public Builder from(String source) {
      return set("from", source);
    }

    /** Gives it a first axis of that many views, each with its own random draws. */
    public Builder views(int count) {
      return set("views", count);
    }

    /** Sets its element type: float32 (the default), float16, or for pictures uint8. */
    public Builder dtype(ElementType type) {
      return set("dtype", type.toString());
    }

    /** Puts a picture's channels after its height and width, instead of before them. */
    public Builder channelsLast(boolean isLast) {
      return set("channels_last", isLast);
    }

    private Builder set(String option, Object value) {
      if (fields.isEmpty()) {
        throw new IllegalStateException("call field() before " + option);
      }
      fields.lastEntry().getValue().put(option, Objects.requireNonNull(value));
      return this;
    }

    /**
     * Checks the fields and their steps, and returns the recipe.
     *
     * @throws io.batchbus.BatchbusException if a step or option is unknown, or makes no sense
     */
    public Recipe build() {
      return new Recipe(RecipeValue.of(fields), Path.of("").toAbsolutePath());
    }
  }
}
