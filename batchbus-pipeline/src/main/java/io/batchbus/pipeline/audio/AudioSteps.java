package io.batchbus.pipeline.audio;

import io.batchbus.pipeline.audio.AudioStep.CropPosition;
import io.batchbus.pipeline.audio.AudioStep.Resample;
import io.batchbus.pipeline.recipe.step.Range;
import io.batchbus.pipeline.recipe.step.StepOptions;
import io.batchbus.pipeline.recipe.step.StepRegistry;
import io.batchbus.pipeline.recipe.step.StepType;
import java.util.List;
import java.util.OptionalDouble;
import java.util.function.Function;
import java.util.function.IntFunction;
import java.util.function.IntUnaryOperator;
import java.util.stream.Stream;

/** The steps of audio fields. */
final class AudioSteps {
  static final String WHISPER = "WhisperLogMel";

  private static final String MEL_OPTIONS =
      "n_fft hop_length win_length n_mels f_min f_max mel_scale";
  static final StepRegistry<AudioStep> ALL =
      new StepRegistry<>(
          List.of(
              decodingSteps(),
              effects(),
              List.of(
                  rateDependent("LogMel", MEL_OPTIONS, AudioSteps::logMel).once("LogMel"),
                  rateDependent(WHISPER, "n_mels", AudioSteps::whisper).once("LogMel")),
              List.of(
                  rateDependent("Normalize", "mean std", AudioSteps::normalize).once("Normalize"),
                  mask("FrequencyMasking", "freq_mask_param", false),
                  mask("TimeMasking", "time_mask_param", true))),
          own -> new AudioStep.EffectStep(_ -> Effects.custom(own)),
          3);

  static final int MIN_RATE = 1000;
  static final int MAX_RATE = 768_000;
  static final int MAX_SAMPLES = 1 << 24;
  private static final int MAX_FFT = 1 << 14;

  private AudioSteps() {}

  private static StepType<AudioStep> step(
      String name, String options, Function<StepOptions, AudioStep> factory) {
    return StepType.of(name, options, factory);
  }

  private static List<StepType<AudioStep>> decodingSteps() {
    return List.of(
        step("Mono", "", _ -> new AudioStep.Mono()).once("Mono"),
        step("Resample", "rate", o -> new Resample(o.integer("rate", MIN_RATE, MAX_RATE)))
            .once("Resample"),
        crop("RandomCrop", CropPosition.RANDOM).random(),
        crop("CenterCrop", CropPosition.CENTRE),
        crop("StartCrop", CropPosition.START));
  }

  private static List<StepType<AudioStep>> effects() {
    return Stream.concat(
            Stream.of(effect("PolarityInversion", "", _ -> Effects.linear(-1, 0)).byChance(0.5)),
            Stream.of(
                    effect("Gain", "db", o -> Effects.gain(o.range("db", -200, 200))),
                    effect("Noise", "snr_db", o -> Effects.noise(o.range("snr_db", -200, 200))),
                    rateDependent("Delay", "seconds gain", AudioSteps::delay),
                    filter("LowPass", Butterworth.Band.LOW_PASS, "cutoff", "cutoff"),
                    filter("HighPass", Butterworth.Band.HIGH_PASS, "cutoff", "cutoff"),
                    filter("BandPass", Butterworth.Band.BAND_PASS, "low", "high"),
                    filter("BandStop", Butterworth.Band.BAND_STOP, "low", "high"))
                .map(type -> type.random().byChance(1)))
        .toList();
  }

  /** What does not depend on the rate is checked at once, and the rest when that is known. */
  private static StepType<AudioStep> rateDependent(
      String name, String options, Function<StepOptions, IntFunction<Effect>> factory) {
    return StepType.of(name, options, o -> new AudioStep.EffectStep(factory.apply(o)));
  }

  private static StepType<AudioStep> effect(
      String name, String options, Function<StepOptions, Effect> factory) {
    return rateDependent(name, options, factory.andThen(effect -> _ -> effect));
  }

  private static StepType<AudioStep> crop(String name, CropPosition place) {
    return step(name, "seconds samples", o -> new AudioStep.Crop(place, length(o))).once("crop");
  }

  private static IntUnaryOperator length(StepOptions o) {
    if (o.has("seconds") == o.has("samples")) {
      throw o.mistake("needs either seconds or samples");
    }
    int samples = o.integer("samples", 1, MAX_SAMPLES, 0);
    double seconds = o.number("seconds", 0.001, 3600, 0);
    return rate -> {
      if (seconds * rate > MAX_SAMPLES) {
        throw o.mustBe("seconds", "at most %d at %d Hz".formatted(MAX_SAMPLES / rate, rate));
      }
      return samples + (int) Math.round(seconds * rate);
    };
  }

  private static IntFunction<Effect> delay(StepOptions o) {
    Range seconds = o.range("seconds", 0, 60);
    Range gain = o.range("gain", -1, 1, Range.of(0.5));
    return rate -> Effects.delay(seconds, gain, rate);
  }

  private static StepType<AudioStep> filter(
      String name, Butterworth.Band band, String from, String to) {
    return rateDependent(
        name,
        (from.equals(to) ? from : from + " " + to) + " order",
        o -> {
          Range low = o.range(from, 1, MAX_RATE);
          Range high = o.range(to, 1, MAX_RATE);
          int order = o.integer("order", 1, 8, 2);
          if (!from.equals(to) && high.low() <= low.high()) {
            throw o.mustBe(to, "above " + from);
          }
          return rate -> {
            if (2 * high.high() >= rate) {
              throw o.mustBe(to, "under half the rate of %d Hz".formatted(rate));
            }
            return new Butterworth(band, order, low, high, rate);
          };
        });
  }

  private static IntFunction<Effect> logMel(StepOptions o) {
    int size = o.integer("n_fft", 8, MAX_FFT, 400);
    if (!Fourier.isQuick(size)) {
      throw o.mustBe(
          "n_fft",
          "without a prime factor over %d. Keep that as win_length, and raise n_fft"
              .formatted(Fourier.MAX_RADIX));
    }
    int window = o.integer("win_length", 2, size, size);
    int hop = o.integer("hop_length", 1, MAX_FFT, 160);
    int bands = o.integer("n_mels", 1, 1024, 80);
    double lowest = o.number("f_min", 0, MAX_RATE, 0);
    MelScale scale = o.choice("mel_scale", List.of(MelScale.values()), MelScale.SLANEY);
    return rate -> {
      double highest = o.number("f_max", 1, rate / 2.0, rate / 2.0);
      if (lowest >= highest) {
        throw o.mustBe("f_min", "under f_max, and under half the rate of %d Hz".formatted(rate));
      }
      return new LogMel(
          new MelPowers(size, window, hop, scale.bank(bands, size, rate, lowest, highest)));
    };
  }

  private static IntFunction<Effect> normalize(StepOptions o) {
    double mean = o.number("mean", -1e6, 1e6);
    double deviation = o.number("std", 1e-6, 1e6);
    return _ -> Effects.linear(1 / deviation, -mean / deviation);
  }

  private static IntFunction<Effect> whisper(StepOptions o) {
    int bands = o.integer("n_mels", 1, 1024, 80);
    return rate -> {
      if (rate != WhisperLogMel.RATE) {
        throw o.mistake(
            "takes %d Hz, and resamples by itself. Leave Resample out"
                .formatted(WhisperLogMel.RATE));
      }
      return new WhisperLogMel(bands);
    };
  }

  private static StepType<AudioStep> mask(String name, String width, boolean isOfTime) {
    Function<StepOptions, Effect> factory =
        o -> {
          boolean isMean = o.has("value") && o.get("value").content() instanceof String;
          if (isMean && !o.text("value").equals("mean")) {
            throw o.mustBe("value", "a number or \"mean\"");
          }
          return new SpecMask(
              isOfTime,
              o.integer(width, 1, MAX_SAMPLES),
              o.number("max_fraction", 0, 1, 1),
              o.integer("count", 1, 100, 1),
              isMean ? OptionalDouble.empty() : OptionalDouble.of(o.number("value", -1e6, 1e6, 0)));
        };
    return effect(name, width + " max_fraction count value", factory).random().byChance(1);
  }
}
