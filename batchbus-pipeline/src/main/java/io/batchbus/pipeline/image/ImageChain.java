package io.batchbus.pipeline.image;

import io.batchbus.ElementType;
import io.batchbus.pipeline.image.geometry.Size;
import io.batchbus.pipeline.image.resample.Normalize;
import io.batchbus.pipeline.recipe.step.StepSequence;
import io.batchbus.pipeline.sample.Chain;
import io.batchbus.protocol.Frame;
import java.awt.Dimension;
import java.awt.image.BufferedImage;
import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * The steps, element type and layout of one image or video field.
 *
 * @param isFromLevels whether it is rounded to whole levels before it is scaled, as in Pillow
 */
public record ImageChain(
    StepSequence<ImageStep> steps, ElementType type, boolean isChannelsLast, boolean isFromLevels)
    implements Chain {
  private static final int PREVIEW_SIDE = 160;
  private static final int PREVIEW_FRAMES = 4;

  /** Returns the size of the output, unless that depends on the image. */
  public Optional<Size> size() {
    Optional<Size> size = Optional.empty();
    for (ImageStep.Geometric step : steps.certain(ImageStep.Geometric.class)) {
      size = step.op().sizeAfter(size);
    }
    return size;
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
