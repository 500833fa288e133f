package io.batchbus.pipeline.image.decode;

import io.batchbus.BatchbusException;
import io.batchbus.os.linux.ScratchPool;
import io.batchbus.pipeline.storage.PooledScratch;
import io.batchbus.source.BadSampleException;
import io.batchbus.text.Units;
import java.lang.foreign.MemorySegment;

/** Decodes image files to RGB, for one thread. A file's first bytes choose the decoder. */
public final class ImageDecoder implements AutoCloseable {

  private static final long MAX_PIXELS = 200_000_000;
  private static final long MAX_SIDE = 1_000_000;

  /** For a picture with more, what the C library keeps of the libraries' memory is worth saving. */
  private static final long MAX_USUAL_PIXELS = 1 << 24;

  private static final ScratchPool COPIES = new ScratchPool(0.0625);
  private static final ScratchPool PIXELS = new ScratchPool(0.5);

  private final boolean appliesOrientation;
  private final NativeCodecs codecs = new NativeCodecs();
  private final PooledScratch encoded = new PooledScratch(COPIES);
  private final PooledScratch decoded = new PooledScratch(PIXELS);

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
    private MemorySegment turned = MemorySegment.NULL;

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

    /** It may wait until other threads have released their pictures. */
    public Pixels decode(Region region) throws BadSampleException {
      Region asStored = orientation.toStored(region, (int) stored.width(), (int) stored.height());
      long turnedBytes =
          orientation.equals(Orientation.UPRIGHT)
              ? 0
              : Pixels.bytesOf(region.width(), region.height());
      if (stored.width() * stored.height() > MAX_USUAL_PIXELS) {
        ScratchPool.stopMallocKeeping();
      }
      try {
        Pixels pixels = stored.decoding().decode(asStored, bytes -> takeAll(bytes, turnedBytes));
        return orientation.turnUpright(pixels, _ -> turned);
      } catch (BatchbusException tooLittleMemory) {
        throw new BadSampleException(
            "it is too large: " + tooLittleMemory.getMessage(), tooLittleMemory);
      }
    }

    /**
     * Takes all memory at once, since threads that waited for a second part could block each other.
     */
    private MemorySegment takeAll(long bytes, long turnedBytes) {
      MemorySegment all = decoded.take(bytes + turnedBytes, stored.libraryBytes());
      turned = all.asSlice(bytes);
      return all;
    }
  }

  /** Reads a file's header. The file must stay as it is for as long as the image is used. */
  public Image open(MemorySegment file) throws BadSampleException {
    release();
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

  /** Invalidates the last image and its pixels, and lets other threads have their memory. */
  public void release() {
    decoded.release();
    encoded.release();
  }

  @Override
  public void close() {
    encoded.close();
    decoded.close();
  }
}
