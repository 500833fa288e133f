package io.batchbus.pipeline.video;

import io.batchbus.pipeline.image.ImageStep;
import io.batchbus.source.SampleRandom;

/** Which frames of a video are taken. A video that is too short repeats its last frame. */
record Clip(int frames, int stride, boolean isRandom) implements ImageStep.External {
  /** Returns the first frame's number, in a video of that length. */
  int start(int length, SampleRandom random) {
    int spare = Math.max(0, length - ((frames - 1) * stride + 1));
    return isRandom ? (int) random.upTo(spare) : spare / 2;
  }

  /** Returns how many of its frames are no repeats. */
  int trueFrames(int length) {
    return Math.min(frames, Math.ceilDiv(length, stride));
  }
}
