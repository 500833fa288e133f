package io.batchbus.pipeline.audio;

import java.util.function.IntFunction;
import java.util.function.IntUnaryOperator;

/** A step of an audio field. All but the last kind are folded into decoding. */
public sealed interface AudioStep {
  /** The mean of the channels. */
  record Mono() implements AudioStep {}

  /** Another sample rate. */
  record Resample(int rate) implements AudioStep {}

  /** Where a crop lies. */
  enum CropPosition {
    RANDOM,
    CENTRE,
    START
  }

  /** A fixed length, which a short recording reaches by silence at its end. */
  record Crop(CropPosition position, IntUnaryOperator lengthAtRate) implements AudioStep {}

  /** Anything after the crop. */
  record EffectStep(IntFunction<Effect> atRate) implements AudioStep {}
}
