package io.batchbus.pipeline.image;

import io.batchbus.ElementType;
import io.batchbus.pipeline.image.decode.Region;
import io.batchbus.pipeline.image.resample.Normalize;
import io.batchbus.pipeline.image.resample.RowSink;
import io.batchbus.pipeline.sample.TensorElements;
import io.batchbus.source.SampleRandom;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;

/** Stores an image's finished rows in a tensor, and erases on the way. */
final class TensorWriter implements RowSink {
  private final TensorElements elements;
  private final Normalize normalize;
  private final boolean keepsLevels;
  private final boolean isChannelsLast;
  private final boolean scalesLevels;
  private final int channels;
  private final int pixelBytes;
  private float[] interleaved = new float[0];
  private MemorySegment tensor = MemorySegment.NULL;
  private List<RandomErasing.Box> erasedBoxes = List.of();
  private SampleRandom noise = new SampleRandom(0);
  private int width;
  private int height;

  TensorWriter(ImageChain chain) {
    elements = new TensorElements(chain.type());
    normalize = chain.normalize();
    keepsLevels = chain.type() == ElementType.UINT8;
    scalesLevels = chain.isFromLevels() && !keepsLevels;
    channels = chain.channels();
    pixelBytes = chain.isRgbx() ? 4 : 3;
    isChannelsLast = chain.isChannelsLast() && channels > 1;
  }

  void start(
      MemorySegment target,
      int newWidth,
      int newHeight,
      List<RandomErasing.Box> toErase,
      SampleRandom random) {
    tensor = target;
    width = newWidth;
    height = newHeight;
    erasedBoxes = toErase;
    noise = random;
    if (isChannelsLast && interleaved.length < 3 * width) {
      interleaved = new float[3 * width];
    }
  }

  @Override
  public Optional<MemorySegment> plainFloats() {
    boolean isPlain =
        tensor.byteSize() == 3L * width * height * Float.BYTES
            && tensor.isNative()
            && !isChannelsLast
            && !scalesLevels
            && erasedBoxes.isEmpty();
    return isPlain ? Optional.of(tensor) : Optional.empty();
  }

  @Override
  public void accept(float[] values, int stride, int y) {
    for (int channel = 0; scalesLevels && channel < channels; channel++) {
      roundAndScale(values, channel * stride, channel);
    }
    for (int i = 0; i < erasedBoxes.size(); i++) {
      erase(erasedBoxes.get(i), values, stride, y);
    }
    if (isChannelsLast && keepsLevels) {
      elements.storePixels(values, stride, width, pixelBytes, tensor, (long) y * width);
      return;
    }
    if (isChannelsLast) {
      for (int x = 0; x < width; x++) {
        interleaved[3 * x] = values[x];
        interleaved[3 * x + 1] = values[stride + x];
        interleaved[3 * x + 2] = values[2 * stride + x];
      }
      elements.store(interleaved, 0, 3 * width, tensor, 3L * y * width);
      return;
    }
    for (int channel = 0; channel < channels; channel++) {
      elements.store(
          values, channel * stride, width, tensor, ((long) channel * height + y) * width);
    }
  }

  private void roundAndScale(float[] values, int from, int channel) {
    float scale = (float) normalize.scale(channel);
    float bias = (float) normalize.bias(channel);
    for (int at = from; at < from + width; at++) {
      values[at] = (float) (int) (values[at] + 0.5f) * scale + bias;
    }
  }

  private void erase(RandomErasing.Box erased, float[] values, int stride, int y) {
    Region box = erased.region();
    if (y < box.top() || y >= box.top() + box.height()) {
      return;
    }
    List<Double> value = erased.value();
    for (int channel = 0; channel < channels; channel++) {
      double mean = normalize.mean().get(channel);
      double deviation = normalize.deviation().get(channel);
      int from = channel * stride + box.left();
      if (value.isEmpty()) {
        for (int at = from; at < from + box.width(); at++) {
          values[at] = stored(noise.normal(), erased.isNormalized(), mean, deviation);
        }
      } else {
        double flat = value.get(Math.min(channel, value.size() - 1));
        Arrays.fill(
            values, from, from + box.width(), stored(flat, erased.isNormalized(), mean, deviation));
      }
    }
  }

  /** Returns a value in the units of the tensor. */
  private float stored(double value, boolean isNormalized, double mean, double deviation) {
    if (keepsLevels) {
      return (float) Math.clamp(255 * (isNormalized ? value * deviation + mean : value), 0, 255);
    }
    return (float) (isNormalized ? value : (value - mean) / deviation);
  }
}
