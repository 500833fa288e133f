package io.batchbus.pipeline.source;

import io.batchbus.BatchbusException;
import io.batchbus.os.linux.FreeMemory;
import io.batchbus.pipeline.cache.Cache;
import io.batchbus.pipeline.cache.CacheFolder;
import io.batchbus.pipeline.cache.MemoryCache;
import io.batchbus.pipeline.cache.Peers;
import io.batchbus.pipeline.fetch.SampleFetcher;
import io.batchbus.pipeline.fetch.ShufflePolicy;
import io.batchbus.pipeline.fetch.ShufflePolicy.Access;
import io.batchbus.pipeline.recipe.CheckedRecipe;
import io.batchbus.pipeline.sample.DecodeOptions;
import io.batchbus.pipeline.source.catalog.AnnotationOptions;
import io.batchbus.pipeline.source.catalog.BoxFormat;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.Labels;
import io.batchbus.pipeline.source.catalog.Layout;
import io.batchbus.pipeline.source.catalog.Lazy;
import io.batchbus.pipeline.source.catalog.ListedSource;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.SourceReport;
import io.batchbus.pipeline.source.layout.ClassNumbers;
import io.batchbus.pipeline.spec.Option;
import io.batchbus.pipeline.spec.StreamOptions;
import io.batchbus.pipeline.spec.StreamSpec;
import io.batchbus.pipeline.storage.Endpoints;
import io.batchbus.pipeline.storage.FileNames;
import io.batchbus.pipeline.storage.Locations;
import io.batchbus.pipeline.storage.Storage;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Supplier;

/** Lists a spec's source, and sets up its caches. */
public final class SourceOpener {
  private static final int REMOTE_FETCHERS = 96;
  private static final int PIECE_FETCHERS = 32;

  private final StreamSpec spec;
  private final StreamOptions options;
  private final Optional<Peers> peers;
  private final boolean isServed;
  private final String cache;
  private final Optional<Path> cacheFolder;

  /**
   * A command that only looks at the source fills no cache, and uses none unless it is asked to.
   */
  public SourceOpener(StreamSpec spec, Optional<Peers> peers, boolean isServed) {
    this.spec = spec;
    this.peers = peers;
    this.isServed = isServed;
    options = spec.options();
    cache = options.text(Option.CACHE).orElse(isServed ? "" : "off");
    cacheFolder = options.path(Option.CACHE_DIR);
  }

  public CatalogSource open(Consumer<String> warn) {
    String source = Locations.absolute(spec.source());
    CheckedRecipe recipe = spec.recipe();
    long windowBytes = options.number(Option.SHUFFLE_WINDOW).orElseThrow();
    CacheFolder disk = diskOf(source, warn);
    boolean isDecoded = cache.equals("decoded");
    checkCache(source, disk, isDecoded && !recipe.kind().usesDecodedCache());
    Supplier<Optional<Cache>> raw =
        Lazy.of(
            () ->
                isDecoded ? disk.open("raw", OptionalLong.empty()) : openCache(disk, "raw", false));
    boolean usesRawCache = cache.equals("raw") || peers.isPresent();
    Storage storage = new Storage(options.stallTimeout(), warn);
    ListingContext context =
        contextOf(
            storage,
            disk,
            () -> usesRawCache || source.contains("://") ? raw.get() : Optional.empty(),
            false,
            warn);
    Function<String, ListingContext> silent =
        other ->
            contextOf(
                storage.forAnotherSource(), diskOf(other, _ -> {}), Optional::empty, true, _ -> {});
    TrainingData training = new TrainingData(source, silent);
    ListedSource listed = training.open(context);
    Catalog catalog = listed.catalog();
    context.annotations().requireUsedBy(catalog.annotations());
    List<String> classes = catalog.labels().map(Labels::classes).orElse(List.of());
    if (spec.classes().isEmpty()) {
      ClassNumbers.warnOfNumbers(classes, context.report());
    }
    if (isServed && !training.isHeldOut()) {
      ServedClasses.save(source, catalog, disk);
    }
    Access access =
        new ShufflePolicy(
                order(),
                windowBytes,
                raw,
                options.number(Option.CACHE_SIZE),
                peers,
                options.isGiven(Option.RANKS),
                warn)
            .accessTo(catalog);
    SampleFetcher fetcher =
        new SampleFetcher(
            catalog,
            usesRawCache || catalog.isRemote() || access == Access.FROM_CACHE
                ? raw.get()
                : Optional.empty(),
            isDecoded && catalog.hasMedia() ? Optional.of(decodedCache(disk)) : Optional.empty(),
            options.count(Option.FETCHERS).orElse(defaultFetchers(catalog, access)),
            access,
            windowBytes,
            peers);
    TrainingMasks masks = new TrainingMasks(training);
    DecodeOptions decoding = decodingWith(masks);
    if (catalog.annotations().arePresent() && options.isGiven(Option.CACHE_MAX_SIDE)) {
      throw new BatchbusException(
          "--cache-max-side shrinks pictures, and not their boxes and masks. Leave it out");
    }
    return new CatalogSource(
        fetcher,
        listed.and(masks).version(),
        context,
        decoding,
        options.text(Option.BUCKET_BY),
        recipe);
  }

  private DecodeOptions decodingWith(TrainingMasks masks) {
    int maxSide = options.count(Option.CACHE_MAX_SIDE).orElse(Integer.MAX_VALUE);
    return new DecodeOptions(!options.isSet(Option.IGNORE_EXIF), maxSide, masks::catalog);
  }

  private CacheFolder diskOf(String source, Consumer<String> warn) {
    // A range of shards that has grown is still the same source.
    return new CacheFolder(
        cacheFolder,
        Endpoints.cacheName(Locations.shown(source)).replaceAll("\\{\\d+\\.\\.\\d+}", "{}"),
        warn);
  }

  private ListingContext contextOf(
      Storage storage,
      CacheFolder disk,
      Supplier<Optional<Cache>> raw,
      boolean isForLabels,
      Consumer<String> warn) {
    return new ListingContext(
        spec.recipe().kind().mediaType(),
        CheckedRecipe.MEDIA_TYPES,
        storage,
        disk,
        raw,
        spec.classes(),
        false,
        options.text(Option.MEDIA_COLUMN),
        options.text(Option.LABEL_COLUMN),
        new AnnotationOptions(
            spec.recipe().canMoveAnnotations(),
            options.text(Option.BOX_FORMAT).map(BoxFormat::named),
            options.text(Option.BOX_COLUMN),
            options.text(Option.MASK_COLUMN)),
        options.text(Option.BASE),
        options.text(Option.LAYOUT).map(name -> Layout.valueOf(name.toUpperCase(Locale.ROOT))),
        "",
        isForLabels,
        !isForLabels && options.isSet(Option.RESCAN),
        !isForLabels && options.failsOnError(),
        options.number(Option.SHUFFLE_WINDOW).orElseThrow(),
        isForLabels ? Optional.empty() : peers,
        new SourceReport(warn));
  }

  private Cache decodedCache(CacheFolder disk) {
    String variant =
        "decoded-%s-%s-%08x"
            .formatted(
                options.count(Option.CACHE_MAX_SIDE).map(String::valueOf).orElse("full"),
                options.isSet(Option.IGNORE_EXIF) ? "as-stored" : "upright",
                options.text(Option.MEDIA_COLUMN).orElse("").hashCode());
    return openCache(disk, variant, cacheFolder.isEmpty()).orElseGet(() -> new MemoryCache(1));
  }

  private ShufflePolicy.Order order() {
    if (isServed && options.isWeighted()) {
      return ShufflePolicy.Order.WEIGHTED;
    }
    return isServed && spec.shuffles()
        ? ShufflePolicy.Order.SHUFFLED
        : ShufflePolicy.Order.AS_STORED;
  }

  private int defaultFetchers(Catalog catalog, Access access) {
    if (access != Access.IN_PLACE) {
      return PIECE_FETCHERS;
    }
    return catalog.isRemote() || peers.isPresent() ? REMOTE_FETCHERS : 0;
  }

  private void checkCache(String source, CacheFolder disk, boolean decodesNoImages) {
    if (peers.isPresent() && cache.equals("off")) {
      throw new BatchbusException("--peers shares a cache. Leave --cache off out");
    }
    if (decodesNoImages) {
      throw new BatchbusException("--cache decoded holds only images. Use --cache raw");
    }
    if (cacheFolder.isPresent()
        && !Storage.isRemote(source)
        && disk.path().normalize().startsWith(source)
        && !FileNames.isJunk(disk.path().normalize().toString().substring(source.length()))) {
      throw new BatchbusException(
          "--cache-dir is inside the source, where it would become a class. Choose another folder");
    }
  }

  private Optional<Cache> openCache(CacheFolder disk, String name, boolean inMemoryByDefault) {
    if (cache.equals("off")) {
      return Optional.empty();
    }
    Optional<Long> cacheBytes = options.number(Option.CACHE_SIZE);
    if (options.text(Option.CACHE_IN).map("memory"::equals).orElse(inMemoryByDefault)) {
      return Optional.of(new MemoryCache(cacheBytes.orElseGet(() -> FreeMemory.bytes() / 2)));
    }
    return disk.open(name, cacheBytes.map(OptionalLong::of).orElse(OptionalLong.empty()));
  }
}
