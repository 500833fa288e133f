package io.batchbus.pipeline;

import io.batchbus.BatchbusException;
import io.batchbus.ElementType;
import io.batchbus.pipeline.cache.Cache;
import io.batchbus.pipeline.catalog.Attribute;
import io.batchbus.pipeline.catalog.Catalog;
import io.batchbus.pipeline.catalog.Labels;
import io.batchbus.pipeline.decode.ImageDecoder;
import io.batchbus.pipeline.decode.Region;
import io.batchbus.pipeline.fetch.Shelf;
import io.batchbus.pipeline.fetch.Trays;
import io.batchbus.pipeline.resample.Resampler;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.pipeline.transform.Geometry;
import io.batchbus.pipeline.transform.Recipe;
import io.batchbus.pipeline.transform.Size;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Fetched;
import io.batchbus.source.Field;
import io.batchbus.source.IndexedSource;
import io.batchbus.source.Pieces;
import io.batchbus.source.SampleRandom;
import io.batchbus.text.Printable;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;

/** A catalog seen through a recipe: rows of image, label, index, and the catalog's other fields. */
public final class CatalogSource implements IndexedSource {
  private final Shelf shelf;
  private final Storage storage;
  private final Decoding decoding;
  private final Recipe recipe;
  private final ElementType type;
  private final List<Attribute> attributes = new ArrayList<>();
  private final Optional<Size> imageSize;
  private final Trays trays = new Trays();

  CatalogSource(Shelf shelf, Storage storage, Decoding decoding, Recipe recipe, ElementType type) {
    this.shelf = shelf;
    this.storage = storage;
    this.decoding = decoding;
    this.recipe = recipe;
    this.type = type;
    ImageDecoder.loadLibraries();
    Catalog catalog = shelf.catalog();
    catalog
        .labels()
        .ifPresent(
            _ ->
                attributes.add(
                    Attribute.whole(
                        "label",
                        sample ->
                            shelf.catalog().labels().orElseThrow().values().applyAsLong(sample))));
    attributes.add(Attribute.whole("index", sample -> sample));
    attributes.addAll(catalog.attributes());
    imageSize =
        catalog.hasImages()
            ? recipe.size().or(() -> Optional.of(sizeOfFirstImage()))
            : Optional.empty();
  }

  private Size sizeOfFirstImage() {
    String lastFault = "";
    try (SampleReader reader = new SampleReader(shelf, decoding)) {
      for (int sample = 0; sample < size(); sample++) {
        try {
          SampleReader.Sample image = reader.read(sample, Fetched.NOTHING);
          Geometry output =
              recipe.geometry(image.width(), image.height(), new SampleRandom(0, 0, 0));
          if (Math.max(output.width(), output.height()) > Size.MAX_SIDE) {
            throw misfit(sample, output, "the limit is %d on a side".formatted(Size.MAX_SIDE));
          }
          return new Size((int) output.width(), (int) output.height());
        } catch (BadSampleException e) {
          lastFault = Printable.of(shelf.catalog().describe(sample) + ": " + e.getMessage());
        }
      }
    }
    throw new BatchbusException("every sample is bad. The last was " + lastFault);
  }

  private BatchbusException misfit(int sample, Geometry output, String but) {
    return new BatchbusException(
        "the recipe makes %s %d x %d, and %s. Add a crop, or a Resize to a height and a width"
            .formatted(
                Printable.of(shelf.catalog().describe(sample)),
                output.width(),
                output.height(),
                but));
  }

  /** Returns the size of the images, if it has any. */
  public Optional<Size> imageSize() {
    return imageSize;
  }

  public boolean hasLabels() {
    return shelf.catalog().labels().isPresent();
  }

  @Override
  public long size() {
    return shelf.catalog().size();
  }

  @Override
  public List<Field> fields() {
    return Stream.concat(
            imageSize
                .map(size -> new Field("image", type, List.of(3, size.height(), size.width())))
                .stream(),
            attributes.stream().map(Attribute::field))
        .toList();
  }

  @Override
  public String identity() {
    return shelf.catalog().identity();
  }

  @Override
  public List<String> classes() {
    return shelf.catalog().labels().map(Labels::classes).orElse(List.of());
  }

  @Override
  public int label(long sample) {
    return shelf
        .catalog()
        .labels()
        .map(labels -> (int) labels.values().applyAsLong((int) sample))
        .orElse(0);
  }

  @Override
  public long rescan() {
    return shelf.rescan();
  }

  @Override
  public boolean augments() {
    return imageSize.isPresent() && recipe.augments();
  }

  @Override
  public Optional<Pieces> pieces() {
    return shelf.pieces();
  }

  @Override
  public int fetchers() {
    return shelf.fetchers();
  }

  @Override
  public CompletableFuture<Fetched> fetch(long number) {
    int sample = (int) number;
    return fetchers() == 0
        ? IndexedSource.super.fetch(number)
        : shelf.fetch(
            () -> {
              Optional<Cache> decoded = decoding.cache().map(tally -> tally.cache);
              Optional<String> version =
                  decoded.isPresent() ? shelf.versionFor(decoded.get(), sample) : Optional.empty();
              if (decoded.filter(cache -> cache.mayHave(shelf.catalog().key(sample))).isPresent()) {
                return Fetched.NOTHING;
              }
              Trays.Tray tray = trays.take();
              Fetched read = shelf.read(sample, tray);
              return new Fetched(
                  read.parts(),
                  read.version().isEmpty() ? version.orElse("") : read.version(),
                  tray::release);
            });
  }

  @Override
  public void foresee(long sample) {
    shelf.foresee((int) sample, decoding.cache().map(tally -> tally.cache));
  }

  @Override
  public Map<String, Long> counters() {
    Map<String, Long> counters = new HashMap<>(storage.counters());
    Stream.concat(shelf.raw.stream(), decoding.cache().stream())
        .forEach(tally -> counters.putAll(tally.counters()));
    return counters;
  }

  @Override
  public String describe(long sample) {
    return shelf.catalog().describe((int) sample);
  }

  @Override
  public RowWriter newWriter() {
    return new Writer();
  }

  private final class Writer implements RowWriter {
    private final SampleReader reader = new SampleReader(shelf, decoding);
    private final Optional<Resampler> resampler =
        imageSize.map(size -> new Resampler(size, type, recipe.normalize()));

    @Override
    public void write(long number, Fetched fetched, SampleRandom random, List<MemorySegment> row)
        throws BadSampleException {
      int sample = (int) number;
      Fetched stored =
          resampler.isPresent()
              ? writeImage(sample, fetched, random, row.getFirst())
              : reader.stored(sample, fetched);
      int field = row.size() - attributes.size();
      for (Attribute attribute : attributes) {
        attribute.filler().fill(sample, stored, row.get(field++));
      }
    }

    private Fetched writeImage(
        int sample, Fetched fetched, SampleRandom random, MemorySegment tensor)
        throws BadSampleException {
      SampleReader.Sample image = reader.read(sample, fetched);
      Geometry output = recipe.geometry(image.width(), image.height(), random);
      Size size = imageSize.orElseThrow();
      if (output.width() != size.width() || output.height() != size.height()) {
        throw misfit(sample, output, "the first image " + size);
      }
      Region needed = resampler.orElseThrow().prepare(output);
      resampler.orElseThrow().write(image.picture().crop(needed), tensor);
      return image.stored();
    }

    @Override
    public void close() {
      reader.close();
    }
  }
}
