package io.batchbus.pipeline.image.color;

import io.batchbus.pipeline.recipe.step.Range;
import io.batchbus.source.SampleRandom;
import java.util.ArrayList;
import java.util.List;

/** Changes brightness, contrast, saturation and hue by random amounts, in a random order. */
public record ColorJitter(Range brightness, Range contrast, Range saturation, Range hue)
    implements PixelOp {
  @Override
  public void apply(Canvas image, SampleRandom random) {
    List<Runnable> changes = new ArrayList<>();
    if (!brightness.equals(Range.of(1))) {
      changes.add(() -> ToneOps.brightness(image, brightness.draw(random)));
    }
    if (!contrast.equals(Range.of(1))) {
      changes.add(() -> ToneOps.contrast(image, contrast.draw(random)));
    }
    if (!saturation.equals(Range.of(1))) {
      changes.add(() -> ColorOps.saturation(image, saturation.draw(random)));
    }
    if (!hue.equals(Range.of(0))) {
      changes.add(() -> ColorOps.hue(image, hue.draw(random)));
    }
    while (!changes.isEmpty()) {
      changes.remove((int) random.upTo(changes.size() - 1)).run();
    }
  }
}
