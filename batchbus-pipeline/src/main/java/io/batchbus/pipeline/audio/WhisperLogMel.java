package io.batchbus.pipeline.audio;

import io.batchbus.source.SampleRandom;
import java.util.Arrays;
import java.util.List;

/**
 * The input of OpenAI's Whisper: 3,000 frames of a recording that is padded to 30 seconds and
 * mirrored at both ends. It keeps the loudest 80 decibels, and scales them to about -1 to 1.
 */
final class WhisperLogMel implements Effect {
  static final int RATE = 16_000;
  static final int MAX_SAMPLES = 30 * RATE;

  private static final int SIZE = 400;
  private static final int HOP = 160;
  private static final int FRAMES = MAX_SAMPLES / HOP;
  private static final float RANGE_DB = 80;
  private static final float SILENCE_DB = -100;

  private final MelPowers mel;
  private final Signal result = new Signal();

  WhisperLogMel(int bands) {
    mel = new MelPowers(SIZE, SIZE, HOP, MelScale.SLANEY.bank(bands, SIZE, RATE, 0, RATE / 2.0));
  }

  @Override
  public List<Integer> shapeAfter(List<Integer> shape) {
    return List.of(mel.bands, FRAMES);
  }

  @Override
  public Signal apply(Signal signal, SampleRandom random) {
    result.reset(shapeAfter(signal.shape), Math.ceilDiv(signal.length, HOP));
    mirrorEnds(mel.load(signal, 0), signal.capacity);
    int audible = Math.min(FRAMES, mel.audibleFrames(signal.length));
    mel.measure(audible, result, 0);
    float[] values = result.values;
    float floor = Math.max(SILENCE_DB, toDecibels(values, audible) - RANGE_DB);
    for (int start = 0; start < values.length; start += FRAMES) {
      for (int i = start; i < start + audible; i++) {
        values[i] = scaled(Math.max(values[i], floor));
      }
      Arrays.fill(values, start + audible, start + FRAMES, scaled(floor));
    }
    return result;
  }

  private static void mirrorEnds(float[] padded, int samples) {
    int first = SIZE / 2;
    int last = first + MAX_SAMPLES - 1;
    for (int distance = 1; distance <= SIZE / 2; distance++) {
      padded[first - distance] = padded[first + distance];
      if (samples > MAX_SAMPLES - SIZE / 2) {
        padded[last + distance] = padded[last - distance];
      }
    }
  }

  /** Converts that many frames, and returns the loudest value. */
  private float toDecibels(float[] values, int frames) {
    float most = SILENCE_DB;
    for (int start = 0; start < values.length; start += FRAMES) {
      MelPowers.toDecibels(values, start, start + frames);
      for (int i = start; i < start + frames; i++) {
        most = values[i] > most ? values[i] : most;
      }
    }
    return most;
  }

  private static float scaled(float decibels) {
    return decibels * 0.025f + 1;
  }
}
