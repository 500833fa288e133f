package io.batchbus.serve;

import java.util.random.RandomGenerator;

/**
 * A step of your own, for {@link Step#of(Transform)}. Several threads call it at once.
 *
 * {@snippet :
 * Transform dim = (values, shape, random) -> {
 *   float share = random.nextFloat(0.5f, 1);
 *   for (int i = 0; i < values.length; i++) {
 *     values[i] *= share;
 *   }
 * };
 * }
 */
@FunctionalInterface
public interface Transform {
  /**
   * Changes one view of one sample in place. An exception fails the stream.
   *
   * @param values in row-major order, and valid only during this call. A picture's are from 0 to 1,
   *     and are rounded to 256 levels afterwards
   * @param shape 3 x height x width for an image or a frame; channels x samples for audio, and
   *     after LogMel channels x bands x frames
   * @param random the only source of randomness to use, so that a seed repeats the result and all
   *     frames of a clip change alike
   */
  void apply(float[] values, int[] shape, RandomGenerator random);
}
