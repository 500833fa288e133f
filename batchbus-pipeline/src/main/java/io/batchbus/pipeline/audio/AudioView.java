package io.batchbus.pipeline.audio;

import io.batchbus.pipeline.codec.Codecs;
import io.batchbus.pipeline.recipe.step.StepSequence;
import io.batchbus.pipeline.sample.StageTimer;
import io.batchbus.pipeline.sample.TensorElements;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.SampleRandom;
import java.lang.foreign.MemorySegment;
import java.math.BigInteger;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.function.Function;

/**
 * One view of a recording, which one thread reuses. It is drawn before decoding, and gives what
 * resampling the whole recording and then cropping it would.
 */
final class AudioView {
  /** Over half the length of the resampling filter, in samples at the lower rate. */
  private static final int FILTER_REACH = 20;

  private final AudioChain chain;
  private final AudioChain.PcmFormat format;
  private final AudioStep.CropPosition position;
  private final int capacity;
  private final boolean isWhole;

  /** By the places of their steps. */
  private final Map<Integer, Effect> effects = new LinkedHashMap<>();

  private final TensorElements elements;
  private final Signal signal = new Signal();
  private float[] mixed = new float[0];
  private SampleRandom random = new SampleRandom(0);
  SampleSpan span = new SampleSpan(0, 0);
  private int length;
  private int skipped;

  AudioView(AudioChain chain, AudioChain.PcmFormat format) {
    this.chain = chain;
    this.format = format;
    elements = new TensorElements(chain.type());
    position = chain.crop().map(AudioStep.Crop::position).orElse(AudioStep.CropPosition.START);
    capacity = chain.capacityAt(format.rate());
    isWhole = chain.crop().isEmpty();
    for (StepSequence.Step<AudioStep> step : chain.steps().all()) {
      if (step.op() instanceof AudioStep.EffectStep effect) {
        effects.put(step.place(), effect.atRate().apply(format.rate()));
      }
    }
  }

  /** Returns its shape, or the largest that it may have. */
  List<Integer> shape() {
    List<Integer> shape = List.of(format.channels(), capacity);
    for (Effect effect : effects.values()) {
      shape = effect.shapeAfter(shape);
    }
    return shape;
  }

  /** Draws anew, and sets the span of stored samples that it needs, which may pass either end. */
  void draw(Codecs.AudioFile sound, SampleRandom chance) throws BadSampleException {
    random = chance;
    long common =
        BigInteger.valueOf(sound.rate()).gcd(BigInteger.valueOf(format.rate())).longValue();
    long stored = sound.rate() / common;
    long made = format.rate() / common;
    long whole = Math.ceilDiv(sound.length() * made, stored);
    if (isWhole && whole > capacity) {
      boolean isFixed = chain.isForWhisper() && capacity == WhisperLogMel.MAX_SAMPLES;
      throw new BadSampleException(
          String.format(
              Locale.ROOT,
              "it lasts %.2f seconds, and the limit is %.2f. %s",
              (double) whole / format.rate(),
              (double) capacity / format.rate(),
              isFixed || capacity == AudioSteps.MAX_SAMPLES
                  ? "Split it"
                  : "Split it, or raise the field's max_seconds"));
    }
    length = (int) Math.min(capacity, whole);
    long start =
        switch (position) {
          case RANDOM -> random.upTo(whole - length);
          case CENTRE -> (whole - length) / 2;
          case START -> 0;
        };
    // The resampler starts where a sample of each rate falls at the same time.
    long margin = stored == made ? 0 : FILTER_REACH * Math.ceilDiv(stored, made);
    long firstPeriod = Math.floorDiv(start * stored / made - margin, stored);
    skipped = (int) (start - firstPeriod * made);
    span =
        new SampleSpan(
            firstPeriod * stored, Math.ceilDiv((start + length) * stored, made) + margin);
  }

  /** Returns whether it can make its field of that recording. */
  boolean fits(Codecs.AudioFile sound) {
    return chain.formatOf(new AudioChain.PcmFormat(sound.rate(), sound.channels())).equals(format);
  }

  /**
   * Fills the tensor of the result's shape from decoded audio that covers its span, and returns the
   * true length.
   */
  int render(
      DecodedAudio decoded, Codecs.Decoders codecs, Function<List<Integer>, MemorySegment> tensor) {
    signal.reset(List.of(format.channels(), isWhole ? length : capacity), length);
    int offset = (int) (span.from() - decoded.span.from());
    int count = (int) span.length();
    for (int channel = 0; channel < format.channels(); channel++) {
      Codecs.FloatSlice source =
          format.channels() < decoded.channels.length
              ? mix(decoded.channels, offset, count)
              : new Codecs.FloatSlice(decoded.channels[channel], offset, count);
      if (decoded.rate == format.rate()) {
        System.arraycopy(
            source.values(), source.start(), signal.values, channel * signal.capacity, length);
      } else {
        Codecs.FloatSlice target =
            new Codecs.FloatSlice(signal.values, channel * signal.capacity, length);
        codecs.resample(source, decoded.rate, target, format.rate(), skipped);
      }
    }
    StageTimer.end("mix, resample, crop");
    Signal result = signal;
    for (StepSequence.Step<AudioStep> step : chain.steps().draw(random)) {
      Effect effect = effects.get(step.place());
      if (effect != null) {
        result = effect.apply(result, random);
        StageTimer.end(step.name());
      }
    }
    elements.store(result.values, 0, result.values.length, tensor.apply(result.shape), 0);
    return result.length;
  }

  private Codecs.FloatSlice mix(float[][] channels, int offset, int count) {
    mixed = mixed.length < offset + count ? new float[offset + count] : mixed;
    float[] sum = mixed;
    float share = 1f / channels.length;
    Arrays.fill(sum, offset, offset + count, 0);
    for (float[] channel : channels) {
      for (int i = offset; i < offset + count; i++) {
        sum[i] += share * channel[i];
      }
    }
    return new Codecs.FloatSlice(sum, offset, count);
  }
}
