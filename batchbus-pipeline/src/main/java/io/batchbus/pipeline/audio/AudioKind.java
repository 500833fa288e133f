package io.batchbus.pipeline.audio;

import io.batchbus.ElementType;
import io.batchbus.pipeline.fetch.SampleFetcher;
import io.batchbus.pipeline.recipe.step.StepOptions;
import io.batchbus.pipeline.recipe.step.StepRegistry;
import io.batchbus.pipeline.recipe.step.StepSequence;
import io.batchbus.pipeline.sample.Chain;
import io.batchbus.pipeline.sample.DecodeOptions;
import io.batchbus.pipeline.sample.Output;
import io.batchbus.pipeline.sample.SampleKind;
import io.batchbus.pipeline.sample.SamplePreparer;
import io.batchbus.pipeline.source.catalog.MediaType;
import java.util.List;

/** Audio recordings as a kind of sample. */
public final class AudioKind implements SampleKind<AudioStep> {
  private static final double DEFAULT_MAX_SECONDS = 120;

  @Override
  public List<String> fieldOptions() {
    return List.of("max_seconds");
  }

  @Override
  public MediaType mediaType() {
    String suffixes = "wav flac mp3 ogg oga opus m4a aac aif aiff";
    return new MediaType("audio", "recording", suffixes, "wma amr sph au caf wv ape", "audio");
  }

  @Override
  public StepRegistry<AudioStep> steps() {
    return AudioSteps.ALL;
  }

  @Override
  public Chain chain(StepSequence<AudioStep> steps, ElementType type, StepOptions field) {
    AudioChain chain =
        new AudioChain(steps, type, field.number("max_seconds", 0.001, 3600, DEFAULT_MAX_SECONDS));
    if (chain.crop().isPresent() && field.has("max_seconds")) {
      throw field.mistake(
          "has both a crop and max_seconds, which limits whole recordings. Drop one");
    }
    if (chain.isRagged() && field.has("views")) {
      throw field.mistake(
          "needs RandomCrop, CenterCrop or StartCrop, so that its views have one length");
    }
    if (chain.isForWhisper() && chain.capacityAt(WhisperLogMel.RATE) > WhisperLogMel.MAX_SAMPLES) {
      throw field.mistake("crops more than the 30 seconds that Whisper takes. Shorten the crop");
    }
    if ((chain.has("TimeMasking") || chain.has("FrequencyMasking"))
        && !chain.has("LogMel")
        && !chain.isForWhisper()) {
      throw field.mistake("masks a spectrogram, and has none. Put LogMel before the masks");
    }
    if (chain.cropsBeforeResampling()) {
      throw field.mistake(
          "counts samples before it changes their rate. Put Resample before the crop");
    }
    if (type == ElementType.UINT8 || field.has("channels_last")) {
      throw field.mistake("is audio, which has no channels_last and is float32 or float16");
    }
    return chain;
  }

  @Override
  public SamplePreparer newPreparer(
      SampleFetcher fetcher, DecodeOptions options, List<Output<?>> outputs) {
    return new AudioPreparer(
        fetcher, outputs.stream().map(each -> each.as(AudioChain.class)).toList());
  }
}
