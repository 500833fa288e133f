package io.batchbus.pipeline.audio;

import io.batchbus.ElementType;
import io.batchbus.pipeline.recipe.step.StepSequence;
import io.batchbus.pipeline.sample.Chain;
import java.awt.Dimension;
import java.awt.image.BufferedImage;
import java.util.List;

/** The steps and the element type of one audio field. */
record AudioChain(StepSequence<AudioStep> steps, ElementType type) implements Chain {
  private static final int PREVIEW_WIDTH = 240;
  private static final int PREVIEW_HEIGHT = 120;

  record PcmFormat(int rate, int channels) {}

  AudioStep.Crop crop() {
    return steps.certain(AudioStep.Crop.class).getFirst();
  }

  /** Returns whether its output depends on how the source's first recording is stored. */
  boolean followsSource() {
    return steps.certain(AudioStep.Resample.class).isEmpty() || !isMono();
  }

  private boolean isMono() {
    return !steps.certain(AudioStep.Mono.class).isEmpty();
  }

  /** Returns the format that it gives a recording with that stored format. */
  PcmFormat formatOf(PcmFormat stored) {
    List<AudioStep.Resample> resample = steps.certain(AudioStep.Resample.class);
    int rate = resample.isEmpty() ? stored.rate() : resample.getFirst().rate();
    return new PcmFormat(rate, isMono() ? 1 : stored.channels());
  }

  /** Returns whether the crop counts samples at a rate that a later step changes. */
  boolean cropsBeforeResampling() {
    List<AudioStep> all = steps.certain(AudioStep.class);
    return crop().lengthAtRate().applyAsInt(1000) == crop().lengthAtRate().applyAsInt(2000)
        && all.stream().skip(all.indexOf(crop())).anyMatch(AudioStep.Resample.class::isInstance);
  }

  @Override
  public List<BufferedImage> preview(float[] values, List<Integer> shape) {
    return List.of(AudioPreview.of(values, shape));
  }

  @Override
  public Dimension previewSize() {
    return new Dimension(PREVIEW_WIDTH, PREVIEW_HEIGHT);
  }
}
