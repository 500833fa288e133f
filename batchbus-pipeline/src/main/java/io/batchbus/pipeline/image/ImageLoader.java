package io.batchbus.pipeline.image;

import io.batchbus.os.linux.ScratchPool;
import io.batchbus.pipeline.cache.CountingCache;
import io.batchbus.pipeline.fetch.SampleFetcher;
import io.batchbus.pipeline.image.decode.ImageDecoder;
import io.batchbus.pipeline.image.decode.Pixels;
import io.batchbus.pipeline.image.decode.Region;
import io.batchbus.pipeline.image.geometry.Size;
import io.batchbus.pipeline.image.resample.Downscaler;
import io.batchbus.pipeline.sample.DecodeOptions;
import io.batchbus.pipeline.storage.PooledScratch;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.StoredSample;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;

/** Loads a sample's picture from the decoded cache or from its stored bytes, for one thread. */
final class ImageLoader implements AutoCloseable {
  /** The parts of a decoded entry, in place of the image's file. No file's suffix has a slash. */
  private static final String PIXELS = "/pixels";

  private static final String SIZE = "/size";

  private static final ScratchPool FILES = new ScratchPool(0.125);
  private static final ScratchPool COPIES = new ScratchPool(0.0625);

  /** Gives a region's pixels. */
  interface Cropper {
    Pixels crop(Region region) throws BadSampleException;
  }

  /** A sample's other parts, and its upright picture. It is valid until the next one is read. */
  record LoadedImage(StoredSample stored, Size size, Cropper picture) {
    Pixels whole() throws BadSampleException {
      return picture.crop(new Region(0, 0, size.width(), size.height()));
    }
  }

  private final SampleFetcher fetcher;
  private final int maxSide;
  private final ImageDecoder decoder;
  private final PooledScratch stored = new PooledScratch(FILES);
  private final PooledScratch whole = new PooledScratch(COPIES);

  ImageLoader(SampleFetcher fetcher, DecodeOptions options) {
    this.fetcher = fetcher;
    maxSide = options.maxSide();
    decoder = new ImageDecoder(options.appliesOrientation());
  }

  LoadedImage read(int sample, StoredSample fetched) throws BadSampleException {
    release();
    if (fetcher.decoded.isEmpty()) {
      return open(sample, fetched);
    }
    CountingCache decoded = fetcher.decoded.get();
    String key = fetcher.catalog().key(sample);
    Optional<String> version =
        fetched.version().isEmpty()
            ? fetcher.versionFor(decoded, sample)
            : Optional.of(fetched.version());
    Optional<StoredSample> hit = decoded.get(key, version, stored);
    if (hit.isPresent()) {
      return cached(hit.get());
    }
    LoadedImage fresh = open(sample, fetched);
    Size full = fresh.size();
    double scale = Math.min(1, (double) maxSide / Math.max(full.width(), full.height()));
    int width = (int) Math.max(1, Math.round(scale * full.width()));
    int height = (int) Math.max(1, Math.round(scale * full.height()));
    long bytes = Pixels.bytesOf(width, height);
    // One that does not fit is shrunk all the same, so that no byte depends on what is cached.
    if (scale == 1 && !decoded.cache.hasSpaceFor(bytes)) {
      return fresh;
    }
    Pixels all = fresh.whole();
    Pixels copy = Pixels.in(whole, width, height);
    if (scale < 1) {
      Downscaler.shrink(all, copy);
    } else {
      for (int y = 0; y < height; y++) {
        MemorySegment.copy(
            all.memory(), all.offset(0, y), copy.memory(), copy.offset(0, y), copy.rowBytes());
      }
    }
    ByteBuffer size = ByteBuffer.allocate(2 * Integer.BYTES).order(ByteOrder.LITTLE_ENDIAN);
    Map<String, MemorySegment> parts = new HashMap<>(fresh.stored().parts());
    parts.remove(fetcher.catalog().mediaPart(fresh.stored()));
    parts.put(PIXELS, copy.memory().asSlice(0, bytes));
    parts.put(SIZE, MemorySegment.ofBuffer(size.putInt(width).putInt(height).flip()));
    String current =
        fresh.stored().version().isEmpty() ? version.orElseThrow() : fresh.stored().version();
    decoded.cache.put(key, new StoredSample(parts, current));
    return new LoadedImage(fresh.stored(), new Size(width, height), copy::part);
  }

  private LoadedImage open(int sample, StoredSample fetched) throws BadSampleException {
    StoredSample parts = fetcher.readUnlessFetched(sample, fetched, stored);
    ImageDecoder.Image image = decoder.open(fetcher.catalog().mediaOf(parts));
    return new LoadedImage(parts, new Size(image.width(), image.height()), image::decode);
  }

  private static LoadedImage cached(StoredSample entry) {
    ByteBuffer size = Objects.requireNonNull(entry.parts().get(SIZE)).asByteBuffer();
    int width = size.order(ByteOrder.LITTLE_ENDIAN).getInt();
    int height = size.getInt();
    MemorySegment memory = Objects.requireNonNull(entry.parts().get(PIXELS));
    Pixels pixels = new Pixels(memory, 0, (long) width * Pixels.PIXEL_BYTES, width, height);
    return new LoadedImage(entry, new Size(width, height), pixels::part);
  }

  /** Lets other threads have the memory of the last sample. */
  void release() {
    whole.release();
    decoder.release();
    stored.release();
  }

  @Override
  public void close() {
    decoder.close();
    stored.close();
    whole.close();
  }
}
