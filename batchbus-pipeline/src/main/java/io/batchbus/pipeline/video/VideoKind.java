package io.batchbus.pipeline.video;

import io.batchbus.ElementType;
import io.batchbus.pipeline.fetch.SampleFetcher;
import io.batchbus.pipeline.image.ImageChain;
import io.batchbus.pipeline.image.ImageStep;
import io.batchbus.pipeline.image.ImageSteps;
import io.batchbus.pipeline.recipe.step.StepOptions;
import io.batchbus.pipeline.recipe.step.StepRegistry;
import io.batchbus.pipeline.recipe.step.StepSequence;
import io.batchbus.pipeline.recipe.step.StepType;
import io.batchbus.pipeline.sample.Chain;
import io.batchbus.pipeline.sample.DecodeOptions;
import io.batchbus.pipeline.sample.Output;
import io.batchbus.pipeline.sample.SampleKind;
import io.batchbus.pipeline.sample.SamplePreparer;
import io.batchbus.pipeline.source.catalog.MediaType;
import java.util.List;
import java.util.function.Function;

/** Videos as a kind of sample. A field is a clip, whose frames get the same image steps. */
public final class VideoKind implements SampleKind<ImageStep> {
  private static final int MAX_FRAMES = 1024;

  @Override
  public MediaType mediaType() {
    return new MediaType(
        "video", "video", "mp4 m4v mov mkv webm avi", "wmv flv mpg mpeg ts mts ogv", "video");
  }

  @Override
  public StepRegistry<ImageStep> steps() {
    return ImageSteps.after(List.of(clip("RandomClip", true).random(), clip("CenterClip", false)));
  }

  private static StepType<ImageStep> clip(String name, boolean isRandom) {
    Function<StepOptions, ImageStep> factory =
        o ->
            new Clip(
                o.integer("frames", 1, MAX_FRAMES), o.integer("stride", 1, 10_000, 1), isRandom);
    return StepType.of(name, "frames stride", factory).once("clip");
  }

  @Override
  public Chain chain(StepSequence<ImageStep> steps, ElementType type, StepOptions field) {
    Chain chain = ImageChain.of(steps, type, field);
    if (steps.certain(Clip.class).isEmpty()) {
      throw field.mistake("needs RandomClip or CenterClip as its first step");
    }
    return chain;
  }

  @Override
  public SamplePreparer newPreparer(
      SampleFetcher fetcher, DecodeOptions options, List<Output<?>> outputs) {
    return new VideoPreparer(fetcher, options.appliesOrientation(), outputs);
  }
}
