package io.batchbus.pipeline.image;

import io.batchbus.pipeline.recipe.step.StepOptions;
import java.util.List;

/**
 * How a field's mask is made.
 *
 * @param ignoreIndex what pads it
 */
public record MaskOptions(int ignoreIndex, Values values) {
  private static final int USUAL_IGNORE_INDEX = 255;

  /** What a stored mask's values mean. */
  public enum Values {
    /** The source's first masks tell. */
    AUTO,
    /** Each is a class. */
    INDICES,
    /** White, or any class but 0, is 1. */
    BINARY
  }

  static MaskOptions of(StepOptions field) {
    return new MaskOptions(
        field.integer("ignore_index", -(1 << 16), 1 << 16, USUAL_IGNORE_INDEX),
        field.choice("mask_values", List.of(Values.values()), Values.AUTO));
  }
}
