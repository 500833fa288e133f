package io.batchbus.pipeline.image.decode;

import io.batchbus.pipeline.storage.Scratch;
import io.batchbus.source.BadSampleException;
import io.batchbus.text.Units;
import java.lang.foreign.MemorySegment;

/** Decodes image files to RGB, for one thread. A file's first bytes choose the decoder. */
public final class ImageDecoder implements AutoCloseable {

  private static final long MAX_PIXELS = 200_000_000;
  private static final long MAX_SIDE = 1_000_000;

  private final boolean appliesOrientation;
  private final NativeCodecs codecs = new NativeCodecs();
  private final Scratch encoded = new Scratch();
  private final Scratch decoded = new Scratch();
  private final Scratch turned = new Scratch();

  public ImageDecoder(boolean appliesOrientation) {
    this.appliesOrientation = appliesOrientation;
  }

  /** Loads the native libraries now, so that a platform which cannot run them is told at once. */
  public static void loadLibraries() {
    NativeCodecs.load();
  }

  /** An upright picture that is not decoded yet. It is valid until the next {@link #open}. */
  public final class Image {
    private final StoredImage stored;
    private final Orientation orientation;

    private Image(StoredImage stored) {
      this.stored = stored;
      orientation = appliesOrientation ? stored.orientation() : Orientation.UPRIGHT;
    }

    public int width() {
      return (int) (orientation.transposed() ? stored.height() : stored.width());
    }

    public int height() {
      return (int) (orientation.transposed() ? stored.width() : stored.height());
    }

    public Pixels decode(Region region) throws BadSampleException {
      Region asStored = orientation.toStored(region, (int) stored.width(), (int) stored.height());
      return orientation.turnUpright(stored.decoding().decode(asStored, decoded), turned);
    }
  }

  /** Reads a file's header. The file must stay as it is for as long as the image is used. */
  public Image open(MemorySegment file) throws BadSampleException {
    long size = file.byteSize();
    FileBytes bytes =
        new FileBytes(file.isNative() ? file : encoded.take(size).asSlice(0, size).copyFrom(file));
    StoredImage stored;
    try {
      stored = recognise(bytes);
    } catch (IndexOutOfBoundsException e) {
      throw new BadSampleException("the file is cut off within its header", e);
    }
    long width = stored.width();
    long height = stored.height();
    if (Math.min(width, height) < 1
        || Math.max(width, height) > MAX_SIDE
        || width * height > MAX_PIXELS) {
      throw new BadSampleException(
          "its header claims %d x %d pixels, and the limits are 1 to %s a side and %s in all"
              .formatted(width, height, Units.count(MAX_SIDE), Units.count(MAX_PIXELS)));
    }
    return new Image(stored);
  }

  private StoredImage recognise(FileBytes file) throws BadSampleException {
    if (file.has(0, "\377\330\377")) {
      return Jpeg.open(file, codecs);
    } else if (file.has(0, "\211PNG\r\n\032\n")) {
      return Png.open(file, codecs);
    } else if (file.has(0, "RIFF") && file.has(8, "WEBP")) {
      return Webp.open(file, codecs);
    } else if (file.has(0, "II*\0")
        || file.has(0, "MM\0*")
        || file.has(0, "II+\0")
        || file.has(0, "MM\0+")) {
      return Tiff.open(file, codecs);
    } else if (file.has(0, "GIF87a") || file.has(0, "GIF89a")) {
      return JdkImage.openGif(file);
    } else if (file.has(0, "BM")) {
      return JdkImage.openBmp(file);
    }
    throw new BadSampleException(
        file.size() == 0
            ? "the file is empty"
            : "it is not a JPEG, PNG, WebP, BMP, GIF or TIFF image");
  }

  @Override
  public void close() {
    encoded.close();
    decoded.close();
    turned.close();
  }
}
