package io.batchbus.pipeline.image;

import io.batchbus.ElementType;
import io.batchbus.pipeline.image.geometry.GeometryOp;
import io.batchbus.pipeline.image.geometry.Size;
import io.batchbus.pipeline.image.resample.Normalize;
import io.batchbus.pipeline.recipe.step.StepOptions;
import io.batchbus.pipeline.recipe.step.StepSequence;
import io.batchbus.pipeline.sample.Chain;
import io.batchbus.protocol.Frame;
import java.awt.Dimension;
import java.awt.image.BufferedImage;
import java.util.List;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * The steps, element type and layout of one image or video field.
 *
 * @param isFromLevels whether it is rounded to whole levels before it is scaled, as in Pillow
 * @param maxPixels if present, its pictures may differ in size, and a larger one is a bad sample
 */
public record ImageChain(
    StepSequence<ImageStep> steps,
    ElementType type,
    boolean isChannelsLast,
    boolean isFromLevels,
    OptionalInt maxPixels,
    MaskOptions masks)
    implements Chain {
  private static final int PREVIEW_SIDE = 160;
  private static final int PREVIEW_FRAMES = 4;

  private static final int MAX_PIXELS = 1 << 26;

  /** Takes the options of the field. */
  public static ImageChain of(StepSequence<ImageStep> steps, ElementType type, StepOptions field) {
    Optional<String> warp = Optional.empty();
    for (StepSequence.Step<ImageStep> step : steps.all()) {
      if (step.op() instanceof RandomIouCrop && warp.isPresent()) {
        throw field.mistake("has RandomIoUCrop after %s. Put it before that".formatted(warp.get()));
      }
      warp = warp.or(() -> Optional.of(step.name()).filter(WarpSteps::has));
    }
    OptionalInt maxPixels =
        field.has("max_pixels")
            ? OptionalInt.of(field.integer("max_pixels", 1, MAX_PIXELS))
            : OptionalInt.empty();
    return new ImageChain(
        steps,
        type,
        field.isOn("channels_last"),
        field.isOn("pillow"),
        maxPixels,
        MaskOptions.of(field));
  }

  /** Returns the size of the output, unless that depends on the image or on chance. */
  public Optional<Size> size() {
    Optional<Size> size = Optional.empty();
    // A step that may be left out either keeps the size, or leaves it to chance in any case.
    for (StepSequence.Step<ImageStep> step : steps.all()) {
      if (step.op() instanceof ImageStep.Geometric(GeometryOp op)) {
        size = op.sizeAfter(size);
      } else if (step.op() instanceof RandomIouCrop) {
        size = Optional.empty();
      }
    }
    return size;
  }

  boolean hasRandomSize() {
    return size().isEmpty()
        && steps.all().stream()
            .anyMatch(step -> step.op() instanceof ImageStep.Geometric(GeometryOp.ToRandomSize _));
  }

  /** Returns the name of a step that works only with boxes. */
  Optional<String> stepForBoxes() {
    return steps.all().stream()
        .filter(
            step -> step.op() instanceof RandomIouCrop || step.op() instanceof ImageStep.BoxFilter)
        .map(StepSequence.Step::name)
        .findFirst();
  }

  public int channels() {
    List<ImageStep.Grayscale> found = steps.certain(ImageStep.Grayscale.class);
    return found.isEmpty() ? 3 : found.getLast().channels();
  }

  /** Returns whether a pixel has a fourth byte, as in Pillow's memory, which is quick to copy. */
  boolean isRgbx() {
    return isFromLevels && isChannelsLast && type == ElementType.UINT8 && channels() == 3;
  }

  /** Returns what floats get. Bytes keep their levels, for a consumer to normalise. */
  public Normalize normalize() {
    List<ImageStep.Normalization> found = steps.certain(ImageStep.Normalization.class);
    return found.isEmpty() ? Normalize.UNIT : found.getFirst().normalize();
  }

  /** Returns how levels become the tensor's values. */
  Normalize scaling() {
    return type == ElementType.UINT8 ? Normalize.LEVELS : normalize();
  }

  @Override
  public List<Double> mean() {
    return normalize().mean().subList(0, channels());
  }

  @Override
  public List<Double> deviation() {
    return normalize().deviation().subList(0, channels());
  }

  @Override
  public List<Frame.Setting> settings() {
    Stream<String> numbers =
        Stream.concat(mean().stream(), deviation().stream()).map(String::valueOf);
    return List.of(
        new Frame.Setting("size", size().map(Size::toString).orElse("as stored")),
        new Frame.Setting("normalize", String.join(" ", numbers.toList())));
  }

  @Override
  public Dimension previewSize() {
    return new Dimension(PREVIEW_SIDE, PREVIEW_SIDE);
  }

  /** Of a field with a leading axis of frames, it shows a few that are evenly spaced. */
  @Override
  public List<BufferedImage> preview(float[] values, List<Integer> shape) {
    int frames = shape.size() == 4 ? shape.getFirst() : 1;
    int shown = Math.min(frames, PREVIEW_FRAMES);
    int height = shape.get(shape.size() - (isChannelsLast ? 3 : 2));
    int width = shape.get(shape.size() - (isChannelsLast ? 2 : 1));
    return IntStream.range(0, shown)
        .map(i -> i * (frames - 1) / Math.max(1, shown - 1))
        .mapToObj(frame -> picture(values, values.length / frames * frame, width, height))
        .toList();
  }

  private BufferedImage picture(float[] values, int start, int width, int height) {
    Normalize scaling = scaling();
    int channels = channels();
    BufferedImage image = new BufferedImage(width, height, BufferedImage.TYPE_INT_RGB);
    for (int pixel = 0; pixel < width * height; pixel++) {
      int rgb = 0;
      for (int colour = 0; colour < 3; colour++) {
        int channel = colour % channels;
        int at = isChannelsLast ? pixel * channels + channel : channel * width * height + pixel;
        double level = (values[start + at] - scaling.bias(channel)) / scaling.scale(channel);
        rgb = (rgb << 8) | Math.clamp(Math.round(level), 0, 255);
      }
      image.setRGB(pixel % width, pixel / width, rgb);
    }
    return image;
  }
}
