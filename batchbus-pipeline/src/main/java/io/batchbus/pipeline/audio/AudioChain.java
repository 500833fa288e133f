package io.batchbus.pipeline.audio;

import io.batchbus.ElementType;
import io.batchbus.pipeline.recipe.step.StepSequence;
import io.batchbus.pipeline.sample.Chain;
import java.awt.Dimension;
import java.awt.image.BufferedImage;
import java.util.List;
import java.util.Optional;

/**
 * The steps and the element type of one audio field.
 *
 * @param maxSeconds without a crop, a longer recording is a bad sample
 */
record AudioChain(StepSequence<AudioStep> steps, ElementType type, double maxSeconds)
    implements Chain {
  private static final int PREVIEW_WIDTH = 240;
  private static final int PREVIEW_HEIGHT = 120;

  record PcmFormat(int rate, int channels) {}

  Optional<AudioStep.Crop> crop() {
    return steps.certain(AudioStep.Crop.class).stream().findFirst();
  }

  boolean has(String step) {
    return steps.all().stream().anyMatch(each -> each.name().equals(step));
  }

  boolean isForWhisper() {
    return has(AudioSteps.WHISPER);
  }

  /** Returns whether its rows are as long as their recordings. */
  boolean isRagged() {
    return crop().isEmpty() && !isForWhisper();
  }

  /** Returns the most samples that a row is made of. */
  int capacityAt(int rate) {
    int most = isForWhisper() ? WhisperLogMel.MAX_SAMPLES : AudioSteps.MAX_SAMPLES;
    return crop()
        .map(crop -> crop.lengthAtRate().applyAsInt(rate))
        .orElse(Math.clamp(Math.round(maxSeconds * rate), 1, most));
  }

  /** Returns whether its output depends on how the source's first recording is stored. */
  boolean followsSource() {
    return !isForWhisper() && (steps.certain(AudioStep.Resample.class).isEmpty() || !isMono());
  }

  private boolean isMono() {
    return isForWhisper() || !steps.certain(AudioStep.Mono.class).isEmpty();
  }

  /** Returns the format that it gives a recording with that stored format. */
  PcmFormat formatOf(PcmFormat stored) {
    List<AudioStep.Resample> resample = steps.certain(AudioStep.Resample.class);
    int usual = isForWhisper() ? WhisperLogMel.RATE : stored.rate();
    int rate = resample.isEmpty() ? usual : resample.getFirst().rate();
    return new PcmFormat(rate, isMono() ? 1 : stored.channels());
  }

  /** Returns whether the crop counts samples at a rate that a later step changes. */
  boolean cropsBeforeResampling() {
    List<AudioStep> all = steps.certain(AudioStep.class);
    return crop()
        .filter(
            crop ->
                capacityAt(1000) == capacityAt(2000)
                    && all.stream()
                        .skip(all.indexOf(crop))
                        .anyMatch(AudioStep.Resample.class::isInstance))
        .isPresent();
  }

  @Override
  public List<BufferedImage> preview(float[] values, List<Integer> shape) {
    return List.of(
        AudioPreview.of(
            values, isForWhisper() ? List.of(1, shape.getFirst(), shape.getLast()) : shape));
  }

  @Override
  public Dimension previewSize() {
    return new Dimension(PREVIEW_WIDTH, PREVIEW_HEIGHT);
  }
}
