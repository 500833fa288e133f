package io.batchbus.pipeline.image.decode;

import io.batchbus.source.BadSampleException;
import io.batchbus.text.Units;
import java.awt.image.Raster;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.Iterator;
import java.util.Optional;
import java.util.stream.IntStream;
import javax.imageio.ImageIO;
import javax.imageio.ImageReader;

/**
 * Reads masks through the JDK, whose readers give a palette's indices and 16-bit values as they are
 * stored. It is for one thread.
 */
public final class MaskDecoder implements AutoCloseable {
  private static final long MAX_PIXELS = 1 << 26;

  /** How far the channels of a grey pixel may differ in a JPEG. */
  private static final int JPEG_NOISE = 64;

  private final ImageDecoder headers;

  public MaskDecoder(boolean appliesOrientation) {
    headers = new ImageDecoder(appliesOrientation);
  }

  public Mask decode(MemorySegment file) throws BadSampleException {
    try {
      Picture picture = headers.open(file, Optional.empty());
      if ((long) picture.width() * picture.height() > MAX_PIXELS) {
        throw new BadSampleException("it has over %s pixels".formatted(Units.count(MAX_PIXELS)));
      }
      return upright(read(new FileBytes(file)), picture.orientation());
    } catch (BadSampleException e) {
      throw new BadSampleException("its mask is bad: " + e.getMessage(), e);
    } finally {
      headers.release();
    }
  }

  private static Mask read(FileBytes file) throws BadSampleException {
    Iterator<ImageReader> readers = ImageIO.getImageReaders(new SegmentInput(file));
    if (!readers.hasNext()) {
      throw new BadSampleException("it is a WebP image. Save it as PNG");
    }
    ImageReader reader = JdkImage.reading(readers.next(), file);
    try {
      return valuesOf(reader.read(0).getRaster(), file.has(0, "\377\330\377"));
    } catch (IOException | RuntimeException e) {
      throw JdkImage.damaged(reader, e);
    } finally {
      reader.dispose();
    }
  }

  private static Mask valuesOf(Raster raster, boolean isLossy) throws BadSampleException {
    int[] values = band(raster, 0);
    for (int other = 1; raster.getNumBands() >= 3 && other < 3; other++) {
      int[] channel = band(raster, other);
      if (IntStream.range(0, values.length)
          .anyMatch(at -> Math.abs(values[at] - channel[at]) > (isLossy ? JPEG_NOISE : 0))) {
        throw new BadSampleException(
            "it has colours, and no class numbers. Save it as a PNG with a palette, or with a grey level for each class");
      }
    }
    // A mask that was drawn on a clear layer has its shape only in the alpha channel.
    if (raster.getNumBands() % 2 == 0
        && isFlat(values)
        && !isFlat(band(raster, raster.getNumBands() - 1))) {
      return new Mask(
          band(raster, raster.getNumBands() - 1), raster.getWidth(), raster.getHeight(), isLossy);
    }
    return new Mask(values, raster.getWidth(), raster.getHeight(), isLossy);
  }

  private static boolean isFlat(int[] values) {
    return IntStream.of(values).allMatch(value -> value == values[0]);
  }

  private static int[] band(Raster raster, int band) {
    int[] values = new int[raster.getWidth() * raster.getHeight()];
    if (raster.getNumBands() == 1) { // The JDK's rasters of bytes read whole pixels in bulk.
      return raster.getPixels(0, 0, raster.getWidth(), raster.getHeight(), values);
    }
    return raster.getSamples(0, 0, raster.getWidth(), raster.getHeight(), band, values);
  }

  private static Mask upright(Mask stored, Orientation turn) {
    if (turn.equals(Orientation.UPRIGHT)) {
      return stored;
    }
    int width = turn.transposed() ? stored.height() : stored.width();
    int[] values = new int[stored.values().length];
    Arrays.setAll(
        values,
        at -> {
          Region from =
              turn.toStored(
                  new Region(at % width, at / width, 1, 1), stored.width(), stored.height());
          return stored.values()[from.top() * stored.width() + from.left()];
        });
    return new Mask(values, width, values.length / width, stored.isLossy());
  }

  @Override
  public void close() {
    headers.close();
  }
}
