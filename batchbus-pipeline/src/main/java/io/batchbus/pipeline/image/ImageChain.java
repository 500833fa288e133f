package io.batchbus.pipeline.image;

import io.batchbus.ElementType;
import io.batchbus.pipeline.image.geometry.Size;
import io.batchbus.pipeline.image.resample.Normalize;
import io.batchbus.pipeline.recipe.step.StepSequence;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;

/** What makes one field of a picture. */
public record ImageChain(StepSequence<ImageStep> steps, ElementType type, boolean isChannelsLast) {
  /** Returns the size of the output, unless that depends on the image. */
  public Optional<Size> size() {
    Optional<Size> size = Optional.empty();
    for (ImageStep.Geometric step : all(ImageStep.Geometric.class)) {
      size = step.op().sizeAfter(size);
    }
    return size;
  }

  public int channels() {
    List<ImageStep.Grayscale> steps = all(ImageStep.Grayscale.class);
    return steps.isEmpty() ? 3 : steps.getLast().channels();
  }

  /** Returns what floats get. Bytes keep their levels, for a consumer to normalise. */
  public Normalize normalize() {
    List<ImageStep.Normalization> steps = all(ImageStep.Normalization.class);
    return steps.isEmpty() ? Normalize.UNIT : steps.getFirst().normalize();
  }

  public Optional<Clip> clip() {
    return all(Clip.class).stream().findFirst();
  }

  /** Returns the shape of one picture, or of one clip. */
  public List<Integer> shape(Size size) {
    List<Integer> shape = new ArrayList<>(List.of(size.height(), size.width()));
    shape.add(isChannelsLast ? 2 : 0, channels());
    clip().ifPresent(clip -> shape.addFirst(clip.frames()));
    return shape;
  }

  private <T> List<T> all(Class<T> kind) {
    return steps.certain().stream().filter(kind::isInstance).map(kind::cast).toList();
  }
}
