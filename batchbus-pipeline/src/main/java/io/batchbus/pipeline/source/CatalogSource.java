package io.batchbus.pipeline.source;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.cache.CountingCache;
import io.batchbus.pipeline.fetch.SampleFetcher;
import io.batchbus.pipeline.recipe.CheckedRecipe;
import io.batchbus.pipeline.recipe.RowLayout;
import io.batchbus.pipeline.sample.Chain;
import io.batchbus.pipeline.sample.DecodeOptions;
import io.batchbus.pipeline.sample.Output;
import io.batchbus.pipeline.source.catalog.AnnotationOptions;
import io.batchbus.pipeline.source.catalog.Annotations;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.ContentChecksums;
import io.batchbus.pipeline.source.catalog.Labels;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.SourceField;
import io.batchbus.pipeline.source.catalog.SourceReport;
import io.batchbus.pipeline.source.catalog.SourceVersion;
import io.batchbus.pipeline.source.folder.FolderCatalog;
import io.batchbus.pipeline.source.joined.JoinedCatalog;
import io.batchbus.pipeline.source.joined.MixtureCatalog;
import io.batchbus.pipeline.stage.SharedResults;
import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Bucketing;
import io.batchbus.source.Field;
import io.batchbus.source.IndexedSource;
import io.batchbus.source.MixtureSource;
import io.batchbus.source.Pieces;
import io.batchbus.source.RowSchema;
import io.batchbus.source.StepOutput;
import io.batchbus.source.StoredSample;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;

/** What the server reads: the samples of a catalog, fetched and then prepared by a recipe. */
public final class CatalogSource implements IndexedSource {
  private final SampleFetcher fetcher;
  private final Storage storage;
  private final Listing listing;
  private final CheckedRecipe recipe;
  private final RowLayout layout;

  /** How many of the last fields a batch has only if they are named. */
  private final int onRequest;

  private final Optional<Bucketing> bucketing;
  private final Optional<JoinedCatalog> joined;
  private final List<MixtureSource> sources;
  private final ChangedSamples changed = new ChangedSamples();

  /** What all recipes over one listing have in common. The last of them closes the storage. */
  private record Listing(
      SampleFetcher fetcher,
      SourceVersion version,
      ListingContext context,
      DecodeOptions decoding,
      SharedResults sharedResults,
      String contents,
      Optional<String> bucketBy,
      AtomicInteger recipes) {}

  CatalogSource(
      SampleFetcher fetcher,
      SourceVersion version,
      ListingContext context,
      DecodeOptions decoding,
      Optional<String> bucketBy,
      CheckedRecipe recipe) {
    this(
        new Listing(
            fetcher,
            version,
            context,
            decoding,
            new SharedResults(),
            ContentChecksums.of(fetcher.catalog()),
            bucketBy,
            new AtomicInteger()),
        recipe);
  }

  private CatalogSource(Listing listing, CheckedRecipe recipe) {
    this.listing = listing;
    fetcher = listing.fetcher();
    Catalog catalog = fetcher.catalog();
    storage = listing.context().storage();
    this.recipe = recipe;
    joined = catalog instanceof JoinedCatalog several ? Optional.of(several) : Optional.empty();
    sources = catalog instanceof MixtureCatalog mixture ? mixture.planned() : List.of();
    List<SourceField> sourceFields = new ArrayList<>();
    // A rescan replaces the catalog, so these ask for the current one.
    if (catalog.labels().isPresent()) {
      Labels labels = catalog.labels().get();
      sourceFields.add(
          labels.isMultiHot()
              ? SourceField.multiHot("label", Labels.multiHot(this::labels, labels.classes()))
              : SourceField.int64("label", this::labelOf));
    }
    sourceFields.add(SourceField.int64("index", sample -> sample));
    sourceFields.addAll(catalog.sourceFields());
    if (catalog.annotations().boxes().isPresent()
        && sourceFields.stream()
            .noneMatch(each -> each.field().name().equals(Annotations.IMAGE_ID))) {
      sourceFields.add(SourceField.int64(Annotations.IMAGE_ID, sample -> sample));
    }
    int usual = sourceFields.size();
    catalog.sourceFields().forEach(each -> each.lengths().ifPresent(sourceFields::add));
    OptionalInt pathBytes = catalog.maxPathBytes();
    pathBytes.ifPresent(
        bytes -> sourceFields.add(SourceField.text("path", bytes, n -> fetcher.catalog().path(n))));
    if (catalog instanceof MixtureCatalog mixture) {
      sourceFields.add(SourceField.int64(MixtureCatalog.SOURCE, mixture::sourceOf));
    }
    onRequest = sourceFields.size() - usual;
    layout =
        new RowLayout(fetcher, listing.decoding(), listing.sharedResults(), recipe, sourceFields);
    try {
      bucketing = listing.bucketBy().map(name -> BucketKeys.of(name, layout.sharedFields()));
    } catch (BatchbusException e) {
      layout.close();
      throw e;
    }
    listing.recipes().incrementAndGet();
  }

  /** Returns the same listing, fetching and caches under another recipe of the same kind. */
  public CatalogSource with(CheckedRecipe other) {
    return new CatalogSource(listing, other);
  }

  /** Returns the fields that the recipe makes; none if the source has no files for it. */
  public List<Field> recipeFields() {
    return layout.recipeFields();
  }

  /** Returns the fields that come from the source as they are, apart from the label. */
  public List<Field> otherFields() {
    return fields().stream()
        .filter(field -> !recipeFields().contains(field) && !field.name().equals("label"))
        .toList();
  }

  public SourceReport report() {
    return listing.context().report();
  }

  /** Returns what one sample is called. */
  public String noun() {
    return recipeFields().isEmpty() ? "sample" : recipe.kind().mediaType().noun();
  }

  @Override
  public RowSchema schema() {
    List<RowSchema.Role> roles = fields().stream().map(this::roleOf).toList();
    Optional<Chain> scaling = layout.commonScaling();
    return new RowSchema(
        roles,
        classes().size(),
        scaling.map(Chain::mean).orElse(List.of()),
        scaling.map(Chain::deviation).orElse(List.of()));
  }

  private RowSchema.Role roleOf(Field field) {
    if (recipeFields().contains(field)) {
      return layout.channelsLast().contains(field.name())
          ? RowSchema.Role.INPUT_CHANNELS_LAST
          : RowSchema.Role.INPUT;
    }
    if (layout.extras().containsKey(field.name())) {
      return Objects.requireNonNull(layout.extras().get(field.name()));
    }
    if (field.name().equals(Annotations.IMAGE_ID)
        && fetcher.catalog().annotations().boxes().isPresent()) {
      return RowSchema.Role.TARGET;
    }
    if (fields().indexOf(field) >= fields().size() - onRequest) {
      return RowSchema.Role.ON_REQUEST;
    }
    return switch (field.name()) {
      case "label" -> RowSchema.Role.LABEL;
      case "index", "path", "__key__" -> RowSchema.Role.KEY;
      default -> RowSchema.Role.OTHER;
    };
  }

  /** Returns whether its listing has a mask, which some recipes take as a plain field. */
  public boolean mayHaveMasks() {
    return fetcher.catalog().annotations().arePresent()
        || fields().stream().map(Field::name).anyMatch(AnnotationOptions::namesMask);
  }

  public boolean cachesDecoded() {
    return fetcher.decoded.isPresent();
  }

  @Override
  public double cacheHitShare() {
    return fetcher.decoded.or(() -> fetcher.raw).map(CountingCache::hitShare).orElse(Double.NaN);
  }

  public List<Output<?>> outputs() {
    return layout.outputs();
  }

  /** Reads a sample's stored bytes into the heap, on the calling thread. */
  public StoredSample read(int sample) throws BadSampleException {
    return fetcher.read(sample, ReadBuffer.HEAP);
  }

  /** Returns whether a new listing would be this one. It reads storage. In doubt, it is not. */
  public boolean isCurrent() {
    try {
      return storage.isCurrent() && listing.version().isCurrent(fetcher.catalog());
    } catch (BatchbusException e) {
      return false; // Whoever lists it again will name the cause.
    }
  }

  /** Returns what is equal for sources whose samples have the same names, in the same order. */
  public String numbering() {
    return fetcher.catalog().identity();
  }

  /** Returns a checksum of the labels, and of whatever else the numbering leaves out. */
  public String contents() {
    return listing.contents();
  }

  @Override
  public boolean hasLabels() {
    return fetcher.catalog().labels().isPresent();
  }

  @Override
  public long size() {
    return fetcher.catalog().size();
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
    return layout.hasStages();
  }

  @Override
  public List<StepOutput> takeOutput() {
    return layout.takeOutput();
  }

  @Override
  public String identity() {
    return numbering() + "/" + contents();
  }

  @Override
  public List<String> classes() {
    Annotations annotations = fetcher.catalog().annotations();
    return fetcher.catalog().labels().map(Labels::classes).orElse(annotations.classes());
  }

  @Override
  public boolean isMultiHot() {
    return fetcher.catalog().labels().filter(Labels::isMultiHot).isPresent();
  }

  @Override
  public int[] labels(long sample) {
    return fetcher
        .catalog()
        .labels()
        .map(labels -> labels.classesOf((int) sample))
        .orElse(new int[1]);
  }

  private long labelOf(int sample) {
    return fetcher.catalog().labels().orElseThrow().values().applyAsLong(sample);
  }

  @Override
  public long rescan() {
    List<String> before = classes();
    int size = fetcher.rescan();
    if (!classes().equals(before)) {
      ClassOrder.save(Optional.of(fetcher.catalog()), listing.context().disk());
    }
    changed.retryChanged(fetcher.catalog());
    return size;
  }

  @Override
  public int unorderedSamples() {
    return fetcher.catalog() instanceof FolderCatalog ? Catalog.sizeIn(numbering()) : 0;
  }

  @Override
  public void watch(long sample, Runnable retry) {
    if (listing.context().grows()) {
      changed.watch(fetcher.catalog(), (int) sample, retry);
    }
  }

  @Override
  public List<MixtureSource> sources() {
    return sources;
  }

  @Override
  public boolean augments() {
    return !recipeFields().isEmpty() && recipe.augments();
  }

  @Override
  public Optional<Bucketing> bucketing() {
    return bucketing;
  }

  @Override
  public Optional<Pieces> pieces() {
    return fetcher.pieces();
  }

  @Override
  public boolean shufflesInWindows() {
    return fetcher.readsInWindows();
  }

  @Override
  public int holder(int sample) {
    return fetcher.holder(sample);
  }

  @Override
  public int fetchers() {
    return fetcher.fetchers();
  }

  @Override
  public CompletableFuture<StoredSample> fetch(long sample) {
    return fetcher.fetch((int) sample);
  }

  /** Returns whether any of its samples is on another machine. */
  public boolean isRemote() {
    return fetcher.catalog().isRemote();
  }

  @Override
  public boolean isThrottled() {
    return storage.isThrottled() || joined.filter(JoinedCatalog::isThrottled).isPresent();
  }

  @Override
  public void foresee(long sample) {
    joined.ifPresentOrElse(
        several -> several.prefetch((int) sample), () -> fetcher.prefetch((int) sample));
  }

  @Override
  public Map<String, Long> counters() {
    Map<String, Long> counters = new HashMap<>(storage.counters());
    joined.ifPresent(several -> counters.putAll(several.counters()));
    counters.putAll(layout.counters());
    counters.putAll(fetcher.counters());
    return counters;
  }

  @Override
  public String describe(long sample) {
    return fetcher.catalog().describe((int) sample);
  }

  @Override
  public RowWriter newWriter() {
    return layout.newWriter();
  }

  @Override
  public void close() {
    if (listing.recipes().decrementAndGet() == 0) {
      storage.close();
    }
    layout.close();
  }
}
