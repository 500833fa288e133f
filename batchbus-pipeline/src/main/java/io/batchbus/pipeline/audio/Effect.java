package io.batchbus.pipeline.audio;

import io.batchbus.source.SampleRandom;
import java.util.List;

/** A change of audio, for one thread and one sample rate. */
interface Effect {
  /** Returns the signal that it has changed, or one of its own. */
  Signal apply(Signal signal, SampleRandom random);

  default List<Integer> shapeAfter(List<Integer> shape) {
    return shape;
  }
}
