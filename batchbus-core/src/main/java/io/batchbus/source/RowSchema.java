package io.batchbus.source;

import java.util.List;

/**
 * What the fields of a source's rows mean.
 *
 * @param roles one for each field, in their order; none if the source does not tell
 * @param mean with {@code deviation}, the recipe's normalisation for each channel of its first
 *     image; empty if it has none
 */
public record RowSchema(
    List<Role> roles, int classCount, List<Double> mean, List<Double> deviation) {
  public static final RowSchema NONE = new RowSchema(List.of(), 0, List.of(), List.of());

  /** What one field is for. */
  public enum Role {
    /** Made by the recipe. */
    INPUT,
    /** Images made by the recipe, with the channels as their last axis. */
    INPUT_CHANNELS_LAST,
    LABEL,
    /** Labels each pixel. */
    MASK,
    /** Part of a detector's targets. */
    TARGET,
    /** Tells which sample the row is. */
    KEY,
    /** A batch has it only if the consumer names it. */
    ON_REQUEST,
    OTHER
  }
}
