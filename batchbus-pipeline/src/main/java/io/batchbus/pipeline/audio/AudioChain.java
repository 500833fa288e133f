package io.batchbus.pipeline.audio;

import io.batchbus.ElementType;
import io.batchbus.pipeline.recipe.step.StepSequence;
import java.util.List;
import java.util.Optional;

/** What makes one field of a recording. */
public record AudioChain(StepSequence<AudioStep> steps, ElementType type) {
  /** What decoding must give. */
  public record Format(int rate, int channels) {}

  public Optional<AudioStep.Crop> crop() {
    return find(AudioStep.Crop.class);
  }

  /** Returns whether its output depends on how the source's first recording is stored. */
  public boolean followsSource() {
    return find(AudioStep.Resample.class).isEmpty() || find(AudioStep.Mono.class).isEmpty();
  }

  /** Returns what it makes of a recording that is stored so. */
  public Format formatOf(Format stored) {
    return new Format(
        find(AudioStep.Resample.class).map(AudioStep.Resample::rate).orElse(stored.rate()),
        find(AudioStep.Mono.class).isPresent() ? 1 : stored.channels());
  }

  /** Returns whether a step counts samples at a rate that a later one changes. */
  public boolean cropsBeforeResampling() {
    List<AudioStep> all = steps.certain();
    return crop()
        .filter(
            crop -> crop.lengthAtRate().applyAsInt(1000) == crop.lengthAtRate().applyAsInt(2000))
        .flatMap(
            crop ->
                find(AudioStep.Resample.class)
                    .filter(step -> all.indexOf(step) > all.indexOf(crop)))
        .isPresent();
  }

  private <T> Optional<T> find(Class<T> kind) {
    return steps.certain().stream().filter(kind::isInstance).map(kind::cast).findFirst();
  }
}
