package io.batchbus.pipeline.audio;

import io.batchbus.source.SampleRandom;
import java.util.List;

/**
 * The power in mel bands, in decibels. Frame {@code t} is centred on sample {@code t * hop}, and
 * sees silence beyond the ends.
 */
final class LogMel implements Effect {
  private final MelPowers mel;
  private final Signal result = new Signal();

  LogMel(MelPowers mel) {
    this.mel = mel;
  }

  @Override
  public List<Integer> shapeAfter(List<Integer> shape) {
    return List.of(shape.getFirst(), mel.bands, framesOf(shape.getLast()));
  }

  private int framesOf(int samples) {
    return 1 + (samples - mel.size % 2) / mel.hop;
  }

  @Override
  public Signal apply(Signal signal, SampleRandom random) {
    result.reset(shapeAfter(signal.shape), framesOf(signal.length));
    for (int channel = 0; channel < signal.rows; channel++) {
      mel.load(signal, channel);
      mel.measure(
          Math.min(result.capacity, mel.audibleFrames(signal.length)), result, channel * mel.bands);
    }
    MelPowers.toDecibels(result.values, 0, result.values.length);
    return result;
  }
}
