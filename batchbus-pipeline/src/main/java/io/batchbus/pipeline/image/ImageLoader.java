package io.batchbus.pipeline.image;

import io.batchbus.os.linux.ScratchPool;
import io.batchbus.pipeline.cache.CountingCache;
import io.batchbus.pipeline.fetch.SampleFetcher;
import io.batchbus.pipeline.image.decode.ImageDecoder;
import io.batchbus.pipeline.image.decode.Picture;
import io.batchbus.pipeline.image.decode.Pixels;
import io.batchbus.pipeline.image.decode.Region;
import io.batchbus.pipeline.image.decode.SeekIndex;
import io.batchbus.pipeline.image.geometry.Size;
import io.batchbus.pipeline.image.resample.Downscaler;
import io.batchbus.pipeline.sample.DecodeOptions;
import io.batchbus.pipeline.storage.PooledScratch;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.StoredSample;
import java.lang.foreign.MemorySegment;
import java.util.HashMap;
import java.util.Map;
import java.util.Optional;

/** Loads a sample's picture from the decoded cache or from its stored bytes, for one thread. */
final class ImageLoader implements AutoCloseable {
  private static final ScratchPool FILES = new ScratchPool(0.125);
  private static final ScratchPool COPIES = new ScratchPool(0.0625);

  /** A sample's other parts, and its upright picture. It is valid until the next one is read. */
  record LoadedImage(StoredSample stored, Picture picture) {
    Size size() {
      return new Size(picture.width(), picture.height());
    }

    Pixels whole() throws BadSampleException {
      return picture.decode(new Region(0, 0, picture.width(), picture.height()));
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
      Optional<Picture> picture = DecodedEntry.open(hit.get().parts(), decoder);
      if (picture.isPresent()) {
        return new LoadedImage(hit.get(), picture.get());
      }
      decoded.cache.discard(key);
    }
    LoadedImage fresh = open(sample, fetched);
    Picture picture = fresh.picture();
    double scale = Math.min(1, (double) maxSide / Math.max(picture.width(), picture.height()));
    Optional<Long> planeBytes = picture.planeBytes().filter(_ -> scale == 1);
    long bytes = planeBytes.orElse(Pixels.bytesOf(picture.width(), picture.height()));
    // One that does not fit is shrunk all the same, so that no byte depends on what is cached.
    if (scale == 1 && !decoded.cache.hasSpaceFor(bytes)) {
      return fresh;
    }
    Map<String, MemorySegment> parts = new HashMap<>(fresh.stored().parts());
    parts.remove(fetcher.catalog().mediaPart(fresh.stored()));
    if (planeBytes.isPresent()) {
      parts.putAll(DecodedEntry.of(picture.allPlanes(), picture.orientation()));
    } else {
      Pixels copy = copyOf(fresh.whole(), scale);
      parts.putAll(DecodedEntry.of(copy));
      picture = decoder.open(copy);
    }
    String current =
        fresh.stored().version().isEmpty() ? version.orElseThrow() : fresh.stored().version();
    decoded.cache.put(key, new StoredSample(parts, current));
    return new LoadedImage(fresh.stored(), picture);
  }

  private Pixels copyOf(Pixels all, double scale) {
    int width = (int) Math.max(1, Math.round(scale * all.width()));
    int height = (int) Math.max(1, Math.round(scale * all.height()));
    Pixels copy = Pixels.in(whole, width, height);
    if (scale < 1) {
      Downscaler.shrink(all, copy);
      return copy;
    }
    for (int y = 0; y < height; y++) {
      MemorySegment.copy(
          all.memory(), all.offset(0, y), copy.memory(), copy.offset(0, y), copy.rowBytes());
    }
    return copy;
  }

  private LoadedImage open(int sample, StoredSample fetched) throws BadSampleException {
    StoredSample parts = fetcher.readUnlessFetched(sample, fetched, stored);
    SeekIndex index = new SeekIndex(fetcher.seekIndexes, sample);
    return new LoadedImage(
        parts, decoder.open(fetcher.catalog().mediaOf(parts), Optional.of(index)));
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
