package io.batchbus.pipeline.image.color;

import static java.lang.foreign.ValueLayout.JAVA_INT;

import io.batchbus.pipeline.image.decode.Pixels;
import io.batchbus.pipeline.image.resample.Normalize;
import io.batchbus.pipeline.image.resample.RowSink;
import io.batchbus.pipeline.recipe.step.CustomStep;
import io.batchbus.pipeline.storage.Scratch;
import io.batchbus.source.SampleRandom;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.function.Consumer;

/** One thread's picture between steps: an int for each pixel, with red in the lowest byte. */
public final class Canvas implements RowSink {

  int width;
  int height;
  Consumer<Affine> onWarp = _ -> {};
  int[] pixels = new int[0];
  private int[] spare = new int[0];
  private final float[][] planes = new float[3][0];

  /** Sets the size of the next picture. */
  public Canvas resize(int newWidth, int newHeight) {
    width = newWidth;
    height = newHeight;
    if (pixels.length < area()) {
      pixels = new int[area()];
      spare = new int[area()];
    }
    return this;
  }

  /** Runs a step, and tells of each way in which it moves the pixels. */
  public void applyTraced(PixelOp op, SampleRandom random, Consumer<Affine> warps) {
    onWarp = warps;
    try {
      op.apply(this, random);
    } finally {
      onWarp = _ -> {};
    }
  }

  public void copyFrom(Canvas other) {
    resize(other.width, other.height);
    System.arraycopy(other.pixels, 0, pixels, 0, area());
  }

  int area() {
    return width * height;
  }

  /** Returns the pixels, and takes other memory for them, which the caller must fill. */
  int[] takePixels() {
    int[] old = pixels;
    pixels = spare;
    spare = old;
    return old;
  }

  /** Returns one of three arrays for a step to work in. */
  float[] plane(int number, int length) {
    if (planes[number].length < length) {
      planes[number] = new float[length];
    }
    return planes[number];
  }

  static int level(int pixel, int channel) {
    return (pixel >> (8 * channel)) & 0xff;
  }

  static int clamp(int level) {
    return Math.min(Math.max(level, 0), 0xff);
  }

  /** Takes levels from 0 to 255. */
  @Override
  public void accept(float[] values, int stride, int y) {
    int[] target = pixels;
    int start = y * width;
    for (int x = 0; x < width; x++) {
      target[start + x] =
          (int) (values[x] + 0.5f)
              | ((int) (values[stride + x] + 0.5f) << 8)
              | ((int) (values[2 * stride + x] + 0.5f) << 16);
    }
  }

  public void writeTo(RowSink sink, Normalize normalize) {
    float[] row = plane(0, 3 * width);
    for (int y = 0; y < height; y++) {
      for (int channel = 0; channel < 3; channel++) {
        unpack(y * width, width, channel, normalize, row, channel * width);
      }
      sink.accept(row, width, y);
    }
  }

  private void unpack(int from, int count, int channel, Normalize normalize, float[] to, int at) {
    int[] source = pixels;
    int shift = 8 * channel;
    float scale = (float) normalize.scale(channel);
    float bias = (float) normalize.bias(channel);
    for (int i = 0; i < count; i++) {
      to[at + i] = (float) ((source[from + i] >> shift) & 0xff) * scale + bias;
    }
  }

  public Pixels copyTo(Scratch scratch) {
    Pixels copy = Pixels.in(scratch, width, height);
    MemorySegment.copy(pixels, 0, copy.memory(), JAVA_INT, 0, area());
    return copy;
  }

  /** Runs a user's step on it, as channels x height x width from 0 to 1. */
  public void applyCustom(CustomStep step, SampleRandom random) {
    float[] values = planes[2].length == 3 * area() ? planes[2] : new float[3 * area()];
    planes[2] = values;
    for (int channel = 0; channel < 3; channel++) {
      unpack(0, area(), channel, Normalize.UNIT, values, channel * area());
    }
    step.apply(values, new int[] {3, height, width}, random);
    Arrays.fill(pixels, 0, area(), 0);
    for (int channel = 0; channel < 3; channel++) {
      for (int i = 0; i < area(); i++) {
        pixels[i] |= clamp((int) (values[channel * area() + i] * 255 + 0.5f)) << (8 * channel);
      }
    }
  }
}
