package io.batchbus.pipeline.image;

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

/** Still images as a kind of sample. */
public final class ImageKind implements SampleKind<ImageStep> {
  @Override
  public MediaType mediaType() {
    // torchvision counts PPM and PGM, so they keep their numbers here, and are reported as bad.
    String suffixes = "jpg jpeg png webp bmp gif tif tiff ppm pgm";
    return new MediaType(
        "image", "image", suffixes, "avif heic heif jfif jp2 jpe jxl", "image img");
  }

  @Override
  public StepRegistry<ImageStep> steps() {
    return ImageSteps.ALL;
  }

  @Override
  public List<String> fieldOptions() {
    return List.of("max_pixels", "ignore_index", "mask_values");
  }

  @Override
  public Chain chain(StepSequence<ImageStep> steps, ElementType type, StepOptions field) {
    return ImageChain.of(steps, type, field);
  }

  @Override
  public SamplePreparer newPreparer(
      SampleFetcher fetcher, DecodeOptions options, List<Output<?>> outputs) {
    return new ImagePreparer(fetcher, options, outputs);
  }

  @Override
  public boolean usesDecodedCache() {
    return true;
  }
}
