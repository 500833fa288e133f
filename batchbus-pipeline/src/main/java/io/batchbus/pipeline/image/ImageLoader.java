package io.batchbus.pipeline.image;

import io.batchbus.pipeline.cache.CountingCache;
import io.batchbus.pipeline.fetch.SampleFetcher;
import io.batchbus.pipeline.image.decode.ImageDecoder;
import io.batchbus.pipeline.image.decode.Pixels;
import io.batchbus.pipeline.image.decode.Region;
import io.batchbus.pipeline.image.decode.Scratch;
import io.batchbus.pipeline.image.geometry.Size;
import io.batchbus.pipeline.image.resample.Downscaler;
import io.batchbus.pipeline.sample.DecodeOptions;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.StoredSample;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.IntStream;

/** Gets one thread a sample's picture: from the decoded cache, or else from its stored bytes. */
final class ImageLoader implements AutoCloseable {
  /** The parts of a decoded entry, in place of the image's file. No file's suffix has a slash. */
  private static final String PIXELS = "/pixels";

  private static final String SIZE = "/size";

  /** Gives a region's pixels. */
  interface Cropper {
    Pixels crop(Region region) throws BadSampleException;
  }

  /** A sample's other parts, and its upright picture. It is valid until the next one is read. */
  record LoadedImage(StoredSample stored, int width, int height, Cropper picture) {
    Size size() {
      return new Size(width, height);
    }
  }

  private final SampleFetcher fetcher;
  private final DecodeOptions decoding;
  private final ImageDecoder decoder;
  private final Scratch stored = new Scratch();
  private final Scratch whole = new Scratch();

  ImageLoader(SampleFetcher fetcher, DecodeOptions decoding) {
    this.fetcher = fetcher;
    this.decoding = decoding;
    decoder = new ImageDecoder(decoding.appliesOrientation());
  }

  /** Reads what a fetcher has not brought. */
  private StoredSample stored(int sample, StoredSample fetched) throws BadSampleException {
    return fetched.equals(StoredSample.NOTHING) ? fetcher.read(sample, stored) : fetched;
  }

  LoadedImage read(int sample, StoredSample fetched) throws BadSampleException {
    Catalog catalog = fetcher.catalog();
    if (decoding.cache().isEmpty()) {
      return opened(stored(sample, fetched));
    }
    CountingCache counting = decoding.cache().get();
    Optional<String> version =
        fetched.version().isEmpty()
            ? fetcher.versionFor(counting.cache, sample)
            : Optional.of(fetched.version());
    Optional<StoredSample> hit = counting.get(catalog.key(sample), version, stored);
    if (hit.isPresent()) {
      return cached(hit.get());
    }
    LoadedImage fresh = opened(stored(sample, fetched));
    double scale =
        Math.min(1, (double) decoding.maxSide() / Math.max(fresh.width(), fresh.height()));
    int width = (int) Math.max(1, Math.round(scale * fresh.width()));
    int height = (int) Math.max(1, Math.round(scale * fresh.height()));
    long bytes = (long) width * height * Pixels.PIXEL_BYTES + Pixels.SLACK_BYTES;
    // One that does not fit is shrunk all the same, so that no byte depends on what is cached.
    if (scale == 1 && !counting.cache.hasSpaceFor(bytes)) {
      return fresh;
    }
    Pixels all = fresh.picture().crop(new Region(0, 0, fresh.width(), fresh.height()));
    Pixels kept = whole.pixels(width, height);
    if (scale < 1) {
      Downscaler.shrink(all, kept);
    } else {
      IntStream.range(0, height)
          .forEach(
              y ->
                  MemorySegment.copy(
                      all.memory(),
                      all.offset(0, y),
                      kept.memory(),
                      kept.offset(0, y),
                      kept.rowBytes()));
    }
    Map<String, MemorySegment> parts = new HashMap<>(fresh.stored().parts());
    parts.remove(catalog.mediaPart(fresh.stored()));
    parts.put(PIXELS, kept.memory().asSlice(0, bytes));
    parts.put(
        SIZE,
        MemorySegment.ofBuffer(
            ByteBuffer.allocate(2 * Integer.BYTES)
                .order(ByteOrder.LITTLE_ENDIAN)
                .putInt(width)
                .putInt(height)
                .flip()));
    String current =
        fresh.stored().version().isEmpty() ? version.orElseThrow() : fresh.stored().version();
    counting.cache.put(catalog.key(sample), new StoredSample(parts, current));
    return new LoadedImage(fresh.stored(), width, height, kept::part);
  }

  private LoadedImage opened(StoredSample sample) throws BadSampleException {
    ImageDecoder.Image image =
        decoder.open(
            Objects.requireNonNull(sample.parts().get(fetcher.catalog().mediaPart(sample))));
    return new LoadedImage(sample, image.width(), image.height(), image::decode);
  }

  private static LoadedImage cached(StoredSample entry) {
    ByteBuffer size =
        Objects.requireNonNull(entry.parts().get(SIZE))
            .asByteBuffer()
            .order(ByteOrder.LITTLE_ENDIAN);
    int width = size.getInt();
    int height = size.getInt();
    Pixels pixels =
        new Pixels(
            Objects.requireNonNull(entry.parts().get(PIXELS)),
            0,
            (long) width * Pixels.PIXEL_BYTES,
            width,
            height);
    return new LoadedImage(entry, width, height, pixels::part);
  }

  @Override
  public void close() {
    decoder.close();
    stored.close();
    whole.close();
  }
}
