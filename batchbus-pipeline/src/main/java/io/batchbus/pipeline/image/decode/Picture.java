package io.batchbus.pipeline.image.decode;

import io.batchbus.BatchbusException;
import io.batchbus.os.linux.ScratchPool;
import io.batchbus.pipeline.image.decode.StoredImage.PlaneDecoder;
import io.batchbus.pipeline.image.decode.StoredImage.RegionDecoder;
import io.batchbus.pipeline.storage.PooledScratch;
import io.batchbus.source.BadSampleException;
import java.lang.foreign.MemorySegment;
import java.util.Objects;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * An upright picture that is not decoded yet. It is valid until its decoder opens the next.
 * Decoding may wait until other threads have released their pictures.
 */
public final class Picture {
  /** A smaller one is always resized from its full size, as in Pillow. */
  public static final long MIN_PIXELS_TO_REDUCE = 1_000_000;

  /** A reduction loses the rest of a side that fills no square, which shows if that is a frame. */
  private static final int PIXELS_FOR_EACH_LOST = 300;

  /** For a picture with more, what the C library keeps of the libraries' memory is worth saving. */
  private static final long MAX_USUAL_PIXELS = 1 << 24;

  private final StoredImage stored;
  private final Orientation orientation;
  private final NativeCodecs codecs;
  private final PooledScratch planeMemory;
  private final PooledScratch pixelMemory;
  private @Nullable Planes planes;
  private MemorySegment turned = MemorySegment.NULL;

  Picture(
      StoredImage stored,
      Orientation orientation,
      NativeCodecs codecs,
      PooledScratch planeMemory,
      PooledScratch pixelMemory) {
    this.stored = stored;
    this.orientation = orientation;
    this.codecs = codecs;
    this.planeMemory = planeMemory;
    this.pixelMemory = pixelMemory;
    if (stored.width() * stored.height() > MAX_USUAL_PIXELS) {
      ScratchPool.stopMallocKeeping();
    }
  }

  public int width() {
    return (int) (orientation.transposed() ? stored.height() : stored.width());
  }

  public int height() {
    return (int) (orientation.transposed() ? stored.width() : stored.height());
  }

  /** Returns how its planes are to be turned. */
  public Orientation orientation() {
    return orientation;
  }

  /** Returns the bytes of all its planes, if it is stored as planes. */
  public Optional<Long> planeBytes() {
    return stored.decoding() instanceof PlaneDecoder decoder
        ? Optional.of(decoder.sampling().bytesOf((int) stored.width(), (int) stored.height()))
        : Optional.empty();
  }

  /** Returns all its planes. What lies between their rows is 0. */
  public Planes allPlanes() throws BadSampleException {
    load(new Region(0, 0, width(), height()), true);
    return Objects.requireNonNull(planes);
  }

  /** Returns its smallest size that is at most that many times smaller. */
  public Reduction reduction(double atMost) {
    if (atMost < 2
        || !(stored.decoding() instanceof PlaneDecoder)
        || stored.width() * stored.height() < MIN_PIXELS_TO_REDUCE) {
      return Reduction.NONE;
    }
    int factor = Integer.highestOneBit((int) Math.min(atMost, Reduction.MAX_FACTOR));
    while (losesTooMuch(width(), factor) || losesTooMuch(height(), factor)) {
      factor /= 2;
    }
    boolean flipsX = orientation.transposed() ? orientation.mirrorsY() : orientation.mirrorsX();
    boolean flipsY = orientation.transposed() ? orientation.mirrorsX() : orientation.mirrorsY();
    int restX = width() % factor;
    int restY = height() % factor;
    return new Reduction(
        factor,
        new Region(flipsX ? restX : 0, flipsY ? restY : 0, width() - restX, height() - restY));
  }

  private static boolean losesTooMuch(int side, int factor) {
    return (side % factor) * PIXELS_FOR_EACH_LOST > side;
  }

  public Pixels decode(Region region) throws BadSampleException {
    load(region);
    return pixels(region, 1);
  }

  /** Does the common work of all later calls for {@link #pixels}, which must lie within it. */
  public void load(Region region) throws BadSampleException {
    load(region, false);
  }

  private void load(Region region, boolean zeroes) throws BadSampleException {
    if (stored.decoding() instanceof PlaneDecoder decoder && planes == null) {
      try {
        planes =
            decoder.decode(
                orientation.toStored(region, (int) stored.width(), (int) stored.height()),
                bytes -> {
                  MemorySegment memory = planeMemory.take(bytes, stored.libraryBytes());
                  return zeroes ? memory.asSlice(0, bytes).fill((byte) 0) : memory;
                });
      } catch (BatchbusException tooLittleMemory) {
        throw tooLarge(tooLittleMemory);
      }
    }
  }

  /** Returns a region of its reduction by that factor, which lasts until the next call. */
  public Pixels pixels(Region region, int factor) throws BadSampleException {
    Region asStored =
        orientation.toStored(region, (int) stored.width() / factor, (int) stored.height() / factor);
    try {
      Pixels pixels;
      if (stored.decoding() instanceof RegionDecoder decoder) {
        pixels = decoder.decode(asStored, bytes -> take(bytes, region, stored.libraryBytes()));
      } else {
        pixels = Pixels.in(bytes -> take(bytes, region, 0), asStored.width(), asStored.height());
        codecs.convert(Objects.requireNonNull(planes), asStored, factor, pixels);
      }
      return orientation.turnUpright(pixels, _ -> turned);
    } catch (BatchbusException tooLittleMemory) {
      throw tooLarge(tooLittleMemory);
    }
  }

  /**
   * Takes all memory at once, since threads that waited for a second part could block each other.
   */
  private MemorySegment take(long bytes, Region region, long libraryBytes) {
    boolean turns = !orientation.equals(Orientation.UPRIGHT);
    long turnedBytes = turns ? Pixels.bytesOf(region.width(), region.height()) : 0;
    MemorySegment all = pixelMemory.take(bytes + turnedBytes, libraryBytes);
    turned = all.asSlice(bytes);
    return all;
  }

  private static BadSampleException tooLarge(BatchbusException cause) {
    return new BadSampleException("it is too large: " + cause.getMessage(), cause);
  }
}
