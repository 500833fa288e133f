package io.batchbus.pipeline.paint;

import io.batchbus.pipeline.recipe.Range;
import io.batchbus.source.SampleRandom;
import java.util.ArrayList;
import java.util.List;

/** Changes brightness, contrast, saturation and hue by random amounts, in a random order. */
public record ColorJitter(Range brightness, Range contrast, Range saturation, Range hue)
    implements Paint {
  @Override
  public void apply(Canvas image, SampleRandom random) {
    List<Runnable> changes = new ArrayList<>();
    if (!brightness.equals(Range.of(1))) {
      changes.add(() -> Tones.brightness(image, brightness.draw(random)));
    }
    if (!contrast.equals(Range.of(1))) {
      changes.add(() -> Tones.contrast(image, contrast.draw(random)));
    }
    if (!saturation.equals(Range.of(1))) {
      changes.add(() -> Colours.saturation(image, saturation.draw(random)));
    }
    if (!hue.equals(Range.of(0))) {
      changes.add(() -> Colours.hue(image, hue.draw(random)));
    }
    while (!changes.isEmpty()) {
      changes.remove((int) random.upTo(changes.size() - 1)).run();
    }
  }
}
