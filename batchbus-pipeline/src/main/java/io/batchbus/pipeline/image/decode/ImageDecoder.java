package io.batchbus.pipeline.image.decode;

import io.batchbus.os.linux.ScratchPool;
import io.batchbus.pipeline.storage.PooledScratch;
import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.source.BadSampleException;
import io.batchbus.text.Units;
import java.lang.foreign.MemorySegment;
import java.util.Optional;

/** Decodes image files to RGB, for one thread. A file's first bytes choose the decoder. */
public final class ImageDecoder implements AutoCloseable {

  static final long MAX_PIXELS = 200_000_000;
  private static final long MAX_SIDE = 1_000_000;

  private static final ScratchPool COPIES = new ScratchPool(0.0625);
  private static final ScratchPool PLANES = new ScratchPool(0.25);
  private static final ScratchPool PIXELS = new ScratchPool(0.3125);

  private final boolean appliesOrientation;
  private final NativeCodecs codecs = new NativeCodecs();
  private final PooledScratch encoded = new PooledScratch(COPIES);
  private final PooledScratch planes = new PooledScratch(PLANES);
  private final PooledScratch decoded = new PooledScratch(PIXELS);

  public ImageDecoder(boolean appliesOrientation) {
    this.appliesOrientation = appliesOrientation;
  }

  /** Loads the native libraries now, so that a platform which cannot run them is told at once. */
  public static void loadLibraries() {
    NativeLibrary.load();
  }

  /** Takes planes that were decoded earlier. */
  public Picture open(Planes all, Orientation orientation) {
    StoredImage.PlaneDecoder ready =
        new StoredImage.PlaneDecoder() {
          @Override
          public Planes.Sampling sampling() {
            return all.sampling();
          }

          @Override
          public Planes decode(Region region, ReadBuffer scratch) {
            return all;
          }
        };
    return pictureOf(
        new StoredImage(all.width(), all.height(), orientation, 0, ready), orientation);
  }

  /** Takes upright pixels that were decoded earlier. */
  public Picture open(Pixels all) {
    StoredImage.RegionDecoder ready = (region, _) -> all.part(region);
    Orientation upright = Orientation.UPRIGHT;
    return pictureOf(new StoredImage(all.width(), all.height(), upright, 0, ready), upright);
  }

  private Picture pictureOf(StoredImage stored, Orientation orientation) {
    return new Picture(stored, orientation, codecs, planes, decoded);
  }

  /** Reads a file's header. The file must stay as it is for as long as the image is used. */
  public Picture open(MemorySegment file, Optional<SeekIndex> index) throws BadSampleException {
    release();
    long size = file.byteSize();
    FileBytes bytes =
        new FileBytes(file.isNative() ? file : encoded.take(size).asSlice(0, size).copyFrom(file));
    StoredImage stored;
    try {
      stored = recognise(bytes, index);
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
    return pictureOf(stored, appliesOrientation ? stored.orientation() : Orientation.UPRIGHT);
  }

  private StoredImage recognise(FileBytes file, Optional<SeekIndex> index)
      throws BadSampleException {
    if (file.has(0, "\377\330\377")) {
      return Jpeg.open(file, index, codecs);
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
    planes.release();
    encoded.release();
  }

  @Override
  public void close() {
    encoded.close();
    planes.close();
    decoded.close();
  }
}
