package io.batchbus.pipeline.audio;

import io.batchbus.pipeline.codec.Codecs;
import io.batchbus.pipeline.recipe.step.StepSequence;
import io.batchbus.pipeline.sample.StageTimer;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.SampleRandom;
import java.math.BigInteger;
import java.util.Arrays;
import java.util.List;

/**
 * One view of a recording, which one thread reuses. It is drawn before decoding, and gives what
 * resampling the whole recording and then cropping it would.
 */
public final class AudioView {
  /** Over half the length of the resampling filter, in samples at the lower rate. */
  private static final int FILTER_REACH = 20;

  private final AudioChain chain;
  private final AudioChain.Format format;
  private final AudioStep.CropPosition place;
  private final int capacity;
  private final StepSequence<Effect> effects;
  private final Signal signal = new Signal();
  private float[] mixed = new float[0];
  private SampleRandom random = new SampleRandom(0);
  private Span span = new Span(0, 0);
  private int length;
  private int skipped;

  public AudioView(AudioChain chain, AudioChain.Format format) {
    this.chain = chain;
    this.format = format;
    AudioStep.Crop crop = chain.crop().orElseThrow();
    place = crop.place();
    capacity = crop.lengthAtRate().applyAsInt(format.rate());
    effects =
        chain
            .steps()
            .map(
                step ->
                    step instanceof AudioStep.EffectStep change
                        ? change.atRate.apply(format.rate())
                        : (same, _) -> same);
  }

  public List<Integer> shape() {
    List<Integer> shape = List.of(format.channels(), capacity);
    for (Effect effect : effects.certain()) {
      shape = effect instanceof LogMel spectrogram ? spectrogram.shapeAfter(shape) : shape;
    }
    return shape;
  }

  /** Draws anew, and returns the stored samples that it needs. They may lie beyond either end. */
  public Span draw(Codecs.AudioFile sound, SampleRandom chance) throws BadSampleException {
    random = chance;
    long common =
        BigInteger.valueOf(sound.rate()).gcd(BigInteger.valueOf(format.rate())).longValue();
    long stored = sound.rate() / common;
    long made = format.rate() / common;
    long whole = Math.ceilDiv(sound.length() * made, stored);
    length = (int) Math.min(capacity, whole);
    long start =
        switch (place) {
          case RANDOM -> random.upTo(whole - length);
          case CENTRE -> (whole - length) / 2;
          case START -> 0;
        };
    // The resampler starts where a sample of each rate falls at the same time.
    long margin = stored == made ? 0 : FILTER_REACH * Math.ceilDiv(stored, made);
    long firstPeriod = Math.floorDiv(start * stored / made - margin, stored);
    skipped = (int) (start - firstPeriod * made);
    span = new Span(firstPeriod * stored, Math.ceilDiv((start + length) * stored, made) + margin);
    return span;
  }

  /** Returns whether it can make its field of that recording. */
  public boolean fits(Codecs.AudioFile sound) {
    return chain.formatOf(new AudioChain.Format(sound.rate(), sound.channels())).equals(format);
  }

  /** Returns the finished audio, from an excerpt that has its span. */
  public Signal render(DecodedAudio decodedAudio, Codecs.Session codecs) {
    signal.reset(List.of(format.channels(), capacity), length);
    int offset = (int) (span.from() - decodedAudio.span.from());
    int count = (int) span.length();
    for (int channel = 0; channel < format.channels(); channel++) {
      Codecs.Samples source =
          format.channels() < decodedAudio.channels.length
              ? mix(decodedAudio.channels, offset, count)
              : new Codecs.Samples(decodedAudio.channels[channel], offset, count);
      if (decodedAudio.rate == format.rate()) {
        System.arraycopy(
            source.values(), source.start(), signal.values, channel * capacity, length);
      } else {
        Codecs.Samples target = new Codecs.Samples(signal.values, channel * capacity, length);
        codecs.resample(source, decodedAudio.rate, target, format.rate(), skipped);
      }
    }
    StageTimer.end("mix, resample, crop");
    Signal result = signal;
    for (Effect effect : effects.draw(random)) {
      result = effect.apply(result, random);
      StageTimer.end(effects.nameOf(effect));
    }
    return result;
  }

  private Codecs.Samples mix(float[][] channels, int offset, int count) {
    mixed = mixed.length < offset + count ? new float[offset + count] : mixed;
    float[] sum = mixed;
    float share = 1f / channels.length;
    Arrays.fill(sum, offset, offset + count, 0);
    for (float[] channel : channels) {
      for (int i = offset; i < offset + count; i++) {
        sum[i] += share * channel[i];
      }
    }
    return new Codecs.Samples(sum, offset, count);
  }
}
