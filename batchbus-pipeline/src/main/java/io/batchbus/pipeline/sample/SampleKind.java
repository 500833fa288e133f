package io.batchbus.pipeline.sample;

import io.batchbus.ElementType;
import io.batchbus.pipeline.fetch.SampleFetcher;
import io.batchbus.pipeline.recipe.step.StepOptions;
import io.batchbus.pipeline.recipe.step.StepRegistry;
import io.batchbus.pipeline.recipe.step.StepSequence;
import io.batchbus.pipeline.source.catalog.MediaType;
import java.util.List;

/** A kind of sample, whose steps have the type S. {@code CheckedRecipe.KINDS} lists them all. */
public interface SampleKind<S> {
  MediaType mediaType();

  StepRegistry<S> steps();

  /** Returns the options that only its fields have. */
  default List<String> fieldOptions() {
    return List.of();
  }

  /** Checks that a field's steps and options fit together, and throws if they do not. */
  Chain chain(StepSequence<S> steps, ElementType type, StepOptions field);

  /** Takes outputs whose chains this kind has made. */
  SamplePreparer newPreparer(SampleFetcher fetcher, DecodeOptions options, List<Output<?>> outputs);

  default boolean usesDecodedCache() {
    return false;
  }
}
