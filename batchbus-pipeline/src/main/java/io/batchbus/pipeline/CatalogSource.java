package io.batchbus.pipeline;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.cache.Cache;
import io.batchbus.pipeline.catalog.Attribute;
import io.batchbus.pipeline.catalog.Contents;
import io.batchbus.pipeline.catalog.Labels;
import io.batchbus.pipeline.catalog.SourceVersion;
import io.batchbus.pipeline.fetch.Shelf;
import io.batchbus.pipeline.fetch.Trays;
import io.batchbus.pipeline.rows.CheckedRecipe;
import io.batchbus.pipeline.rows.Decoding;
import io.batchbus.pipeline.rows.RowLayout;
import io.batchbus.pipeline.storage.Room;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.protocol.Frame;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Fetched;
import io.batchbus.source.Field;
import io.batchbus.source.IndexedSource;
import io.batchbus.source.Pieces;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** A catalog seen through a recipe. */
public final class CatalogSource implements IndexedSource {
  private final Shelf shelf;
  private final Storage storage;
  private final Decoding decoding;
  private final CheckedRecipe recipe;
  private final RowLayout layout;
  private final Trays trays = new Trays();
  private final SourceVersion version;
  private final String contents;
  private final boolean hasPaths;

  CatalogSource(
      Shelf shelf,
      SourceVersion version,
      Storage storage,
      Decoding decoding,
      CheckedRecipe recipe) {
    this.shelf = shelf;
    this.version = version;
    contents = Contents.of(shelf.catalog());
    this.storage = storage;
    this.decoding = decoding;
    this.recipe = recipe;
    List<Attribute> attributes = new ArrayList<>();
    if (shelf.catalog().labels().isPresent()) {
      attributes.add(
          Attribute.whole(
              "label",
              sample -> shelf.catalog().labels().orElseThrow().values().applyAsLong(sample)));
    }
    attributes.add(Attribute.whole("index", sample -> sample));
    attributes.addAll(shelf.catalog().attributes());
    OptionalInt pathBytes = shelf.catalog().maxPathBytes();
    pathBytes.ifPresent(
        bytes ->
            attributes.add(Attribute.text("path", bytes, sample -> shelf.catalog().path(sample))));
    hasPaths = pathBytes.isPresent();
    layout = new RowLayout(shelf, decoding, recipe, attributes);
  }

  /** Returns the fields that the recipe makes; none if the source has no files for it. */
  public List<Field> recipeFields() {
    return layout.recipeFields();
  }

  /** Returns what one sample is called. */
  public String noun() {
    return recipeFields().isEmpty() ? "sample" : recipe.medium().noun();
  }

  /** Returns what consumers need to know of the fields. */
  public List<Frame.Setting> settings() {
    return List.of(
        new Frame.Setting(
            "outputs", recipeFields().stream().map(Field::name).collect(Collectors.joining(" "))),
        new Frame.Setting("on-request", hasPaths ? fields().getLast().name() : ""),
        new Frame.Setting("channels-last", String.join(" ", layout.channelsLast())),
        new Frame.Setting("class-count", Integer.toString(classes().size())));
  }

  public List<RowLayout.Sight> sights() {
    return layout.sights();
  }

  /** Reads a sample's stored bytes into the heap, on the calling thread. */
  public Fetched read(int sample) throws BadSampleException {
    return shelf.read(sample, Room.HEAP);
  }

  /** Returns whether a new listing would be this one. It reads storage. In doubt, it is not. */
  public boolean isCurrent() {
    try {
      return version.isCurrent(shelf.catalog());
    } catch (BatchbusException e) {
      return false; // Whoever lists it again will name the cause.
    }
  }

  /** Returns what is equal for sources whose samples have the same names, in the same order. */
  public String numbering() {
    return shelf.catalog().identity();
  }

  /** Returns a checksum of the labels, and of whatever else the numbering leaves out. */
  public String contents() {
    return contents;
  }

  @Override
  public boolean hasLabels() {
    return shelf.catalog().labels().isPresent();
  }

  @Override
  public long size() {
    return shelf.catalog().size();
  }

  @Override
  public List<Field> fields() {
    return layout.sharedFields();
  }

  @Override
  public List<Field> hiddenFields() {
    return layout.hiddenFields();
  }

  @Override
  public boolean finishesBlocks() {
    return layout.hasModels();
  }

  @Override
  public String identity() {
    return numbering() + "/" + contents;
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
    return !recipeFields().isEmpty() && recipe.augments();
  }

  @Override
  public Optional<Pieces> pieces() {
    return shelf.pieces();
  }

  @Override
  public int holder(int sample) {
    return shelf.holder(sample);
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
              return new Fetched(read.parts(), read.versionOr(version), tray::release);
            });
  }

  @Override
  public void foresee(long sample) {
    shelf.foresee((int) sample, decoding.cache().map(tally -> tally.cache));
  }

  @Override
  public Map<String, Long> counters() {
    Map<String, Long> counters = new HashMap<>(storage.counters());
    counters.putAll(layout.counters());
    counters.putAll(shelf.counters());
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
    return layout.newWriter();
  }

  @Override
  public void close() {
    layout.close();
  }
}
