package io.batchbus.pipeline.image;

import io.batchbus.source.SampleRandom;

/**
 * Which frames of a video are taken. One that is too short repeats the last frame that it gives.
 */
public record Clip(int frames, int stride, boolean isRandom) implements ImageStep {
  /** Returns the first frame's number, in a video of that length. */
  public int start(int length, SampleRandom random) {
    int spare = Math.max(0, length - ((frames - 1) * stride + 1));
    return isRandom ? (int) random.upTo(spare) : spare / 2;
  }

  /** Returns how many of its frames are no repeats. */
  public int trueFrames(int length) {
    return Math.min(frames, Math.ceilDiv(length, stride));
  }
}
