package io.batchbus.pipeline.audio;

import io.batchbus.pipeline.codec.Codecs;
import io.batchbus.source.BadSampleException;
import io.batchbus.text.Units;
import java.util.Arrays;

/** One thread's decoded part of a recording, with silence beyond the recording's ends. */
final class DecodedAudio {
  private static final int MAX_CHANNELS = 64;
  private static final long MAX_VALUES = 1 << 27;

  SampleSpan span = new SampleSpan(0, 0);
  float[][] channels = new float[0][0];
  int rate;

  /** Refuses a recording whose header is absurd, or that has no sound. */
  static void check(Codecs.AudioFile sound) throws BadSampleException {
    if (sound.rate() < AudioSteps.MIN_RATE
        || sound.rate() > AudioSteps.MAX_RATE
        || sound.channels() > MAX_CHANNELS) {
      throw new BadSampleException(
          "it has %s at %d Hz, and the limits are %d channels and %d to %d Hz"
              .formatted(
                  Units.count(sound.channels(), "channel"),
                  sound.rate(),
                  MAX_CHANNELS,
                  AudioSteps.MIN_RATE,
                  AudioSteps.MAX_RATE));
    }
    if (sound.length() == 0) {
      throw new BadSampleException("it has no samples");
    }
  }

  void decode(Codecs.AudioFile sound, SampleSpan wanted) throws BadSampleException {
    if (wanted.length() * sound.channels() > MAX_VALUES) {
      throw new BadSampleException(
          "its crop has %s samples in all channels, and the limit is %s"
              .formatted(Units.count(wanted.length() * sound.channels()), Units.count(MAX_VALUES)));
    }
    span = wanted;
    rate = sound.rate();
    int count = (int) wanted.length();
    if (channels.length != sound.channels() || channels[0].length < count) {
      channels = new float[sound.channels()][count];
    }
    for (float[] channel : channels) {
      Arrays.fill(channel, 0, count, 0);
    }
    long from = Math.max(0, wanted.from());
    sound.read(
        from,
        (int) (Math.min(wanted.to(), sound.length()) - from),
        channels,
        (int) (from - wanted.from()));
  }
}
