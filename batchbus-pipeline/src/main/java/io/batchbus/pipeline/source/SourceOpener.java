package io.batchbus.pipeline.source;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.cache.Cache;
import io.batchbus.pipeline.cache.CacheFolder;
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
import io.batchbus.pipeline.source.catalog.ListedSource;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.SourceReport;
import io.batchbus.pipeline.source.catalog.SourceVersion;
import io.batchbus.pipeline.source.folder.FolderCatalog;
import io.batchbus.pipeline.source.joined.GrowingCatalog;
import io.batchbus.pipeline.source.joined.JoinedCatalog;
import io.batchbus.pipeline.source.joined.Member;
import io.batchbus.pipeline.source.joined.MixtureCatalog;
import io.batchbus.pipeline.source.layout.ClassNumbers;
import io.batchbus.pipeline.spec.Option;
import io.batchbus.pipeline.spec.StreamOptions;
import io.batchbus.pipeline.spec.StreamSpec;
import io.batchbus.pipeline.storage.Locations;
import io.batchbus.pipeline.storage.Storage;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** Lists a spec's source, and sets up its caches. */
public final class SourceOpener {
  private static final int REMOTE_FETCHERS = 96;
  private static final int PIECE_FETCHERS = 32;

  private final StreamSpec spec;
  private final StreamOptions options;
  private final Optional<Peers> peers;
  private final boolean isServed;

  /**
   * A command that only looks at the source fills no cache, and uses none unless it is asked to.
   */
  public SourceOpener(StreamSpec spec, Optional<Peers> peers, boolean isServed) {
    this.spec = spec;
    this.peers = peers;
    this.isServed = isServed;
    options = spec.options();
  }

  /** A source with what reads it, and the training data of each of its listings. */
  private record Opened(
      SampleFetcher fetcher,
      SourceVersion version,
      ListingContext context,
      List<TrainingMasks> training) {}

  public CatalogSource open(Consumer<String> warn) {
    if (peers.isPresent() && options.is(Option.CACHE, "off")) {
      throw new BatchbusException("--peers shares a cache. Leave --cache off out");
    }
    if (options.is(Option.CACHE, "decoded") && !spec.recipe().kind().usesDecodedCache()) {
      throw new BatchbusException("--cache decoded holds only images. Use --cache raw");
    }
    OneSource whole = new OneSource(spec.source(), warn);
    Opened opened = spec.sources().isEmpty() ? single(whole) : mixture(whole, warn);
    Catalog catalog = opened.fetcher.catalog();
    if (spec.classes().isEmpty()) {
      ClassNumbers.warnOfNumbers(
          catalog.labels().map(Labels::classes).orElse(List.of()), whole.report);
    }
    if (catalog.annotations().arePresent() && options.isGiven(Option.CACHE_MAX_SIDE)) {
      throw new BatchbusException(
          "--cache-max-side shrinks pictures, and not their boxes and masks. Leave it out");
    }
    DecodeOptions decoding =
        new DecodeOptions(
            !options.isSet(Option.IGNORE_EXIF),
            options.count(Option.CACHE_MAX_SIDE).orElse(Integer.MAX_VALUE),
            source -> opened.training.get(source).catalog());
    SourceVersion version =
        served ->
            opened.version.isCurrent(served)
                && opened.training.stream().allMatch(masks -> masks.isCurrent(served));
    return new CatalogSource(
        opened.fetcher,
        version,
        opened.context,
        decoding,
        options.text(Option.BUCKET_BY),
        spec.recipe());
  }

  private Opened single(OneSource source) {
    ListingContext context = source.context();
    ListedSource listed = source.training.open(context);
    List<TrainingMasks> training = List.of(new TrainingMasks(source.training));
    Opened opened;
    if (context.grows() && !(listed.catalog() instanceof FolderCatalog)) {
      Supplier<Member> lister =
          () -> {
            ListingContext again = source.context();
            return source.member(source.training.open(again), again);
          };
      ListingContext outer = source.context();
      String variant =
          Stream.of(
                      Option.MEDIA_COLUMN,
                      Option.LABEL_COLUMN,
                      Option.LAYOUT,
                      Option.BASE,
                      Option.BOX_FORMAT,
                      Option.MASK_COLUMN)
                  .map(options::text)
                  .toList()
              + " "
              + spec.classes()
              + context.mediaType();
      opened =
          joined(
              new GrowingCatalog(source.member(listed, context), lister, outer, variant),
              source,
              outer,
              training);
    } else {
      opened =
          new Opened(
              source.fetcher(listed, context, source.caches.decodedFor(listed.catalog())),
              listed.version(),
              context,
              training);
    }
    source.noteClasses(opened.fetcher.catalog(), context.grows());
    return opened;
  }

  private Opened mixture(OneSource whole, Consumer<String> warn) {
    Consumer<String> ofMember =
        warning -> {
          if (!ClassNumbers.isOfEmptyClasses(warning)) { // Other sources may have those.
            warn.accept(warning);
          }
        };
    List<OneSource> sources =
        spec.sources().stream().map(name -> new OneSource(name, ofMember)).toList();
    List<Member> members = sources.stream().map(OneSource::inMixture).toList();
    MixtureCatalog catalog = new MixtureCatalog(members, spec.classes(), whole.report);
    whole.report.join(sources.stream().map(source -> source.report).toList());
    sources.forEach(source -> source.noteClasses(catalog, true));
    return joined(
        catalog,
        whole,
        whole.context(),
        sources.stream().map(source -> new TrainingMasks(source.training)).toList());
  }

  /** Its members have the raw caches. It has the threads that fetch, and any decoded cache. */
  private Opened joined(
      JoinedCatalog catalog,
      OneSource whole,
      ListingContext context,
      List<TrainingMasks> training) {
    context.storage().onClose(catalog::close);
    int fetchers =
        catalog.memberList().stream()
            .mapToInt(member -> member.fetcher().fetchers())
            .max()
            .orElseThrow();
    SampleFetcher fetcher =
        new SampleFetcher(
            catalog,
            Optional.empty(),
            whole.caches.decodedFor(catalog),
            fetchers,
            Access.IN_PLACE,
            context.windowBytes(),
            Optional.empty());
    return new Opened(fetcher, _ -> catalog.isCurrent(), context, training);
  }

  /** The spec's source, or one of its mixture. */
  private final class OneSource {
    final String name;
    final SourceCaches caches;
    final SourceReport report;
    final TrainingData training;
    private final Storage logins;

    OneSource(String typed, Consumer<String> warn) {
      name = Locations.absolute(typed);
      caches = new SourceCaches(name, options, isServed, warn);
      report = new SourceReport(warn);
      logins = new Storage(options.stallTimeout(), warn);
      training =
          new TrainingData(
              name,
              other ->
                  contextOf(
                      logins.forAnotherSource(),
                      SourceCaches.diskOf(other, options, _ -> {}),
                      Optional::empty,
                      true,
                      new SourceReport(_ -> {})));
    }

    private boolean usesRawCache() {
      return options.is(Option.CACHE, "raw") || peers.isPresent();
    }

    /** Each has a storage of its own to close. */
    ListingContext context() {
      return contextOf(
          logins.forAnotherSource(),
          caches.disk,
          () -> usesRawCache() || name.contains("://") ? caches.raw.get() : Optional.empty(),
          false,
          report);
    }

    /** Training data may lack classes of its neighbours, since the mixture unites them. */
    Member inMixture() {
      ListingContext context = context();
      try {
        return member(
            training.isHeldOut() ? training.open(context) : new SourceResolver(context).open(name),
            context);
      } catch (BatchbusException e) {
        return withNumbersForLabels().orElseThrow(() -> e);
      }
    }

    /** In a mixture, labels that are numbers may be places in the list of classes. */
    private Optional<Member> withNumbersForLabels() {
      if (spec.classes().isEmpty()) {
        return Optional.empty();
      }
      ListingContext context = context().withoutClasses();
      ListedSource listed = new SourceResolver(context).open(name);
      Catalog catalog = listed.catalog();
      int count = spec.classes().orElseThrow().size();
      return catalog
          .labels()
          .filter(labels -> labels.classes().isEmpty() && catalog.maxPathBytes().isEmpty())
          .filter(
              labels ->
                  IntStream.range(0, catalog.size())
                      .allMatch(n -> labels.values().applyAsLong(n) < count))
          .map(_ -> member(listed, context));
    }

    Member member(ListedSource listed, ListingContext context) {
      return new Member(
          Locations.shown(name),
          fetcher(listed, context, Optional.empty()),
          listed.version(),
          context.storage());
    }

    SampleFetcher fetcher(ListedSource listed, ListingContext context, Optional<Cache> decoded) {
      Catalog catalog = listed.catalog();
      context.annotations().requireUsedBy(catalog.annotations());
      Access access =
          new ShufflePolicy(
                  order(),
                  context.windowBytes(),
                  caches.raw,
                  options.number(Option.CACHE_SIZE),
                  peers,
                  options.isGiven(Option.RANKS),
                  report::warn)
              .accessTo(catalog);
      return new SampleFetcher(
          catalog,
          usesRawCache() || catalog.isRemote() || access == Access.FROM_CACHE
              ? caches.raw.get()
              : Optional.empty(),
          decoded,
          options.count(Option.FETCHERS).orElse(defaultFetchers(catalog, access)),
          access,
          context.windowBytes(),
          peers);
    }

    /** Keeps the labels that it is served with, for validation data. */
    void noteClasses(Catalog served, boolean mayHaveOtherOrder) {
      if (isServed && !training.isHeldOut()) {
        ServedClasses.save(name, served, caches.disk);
        ClassOrder.save(Optional.of(served).filter(_ -> mayHaveOtherOrder), caches.disk);
      }
    }
  }

  private ListingContext contextOf(
      Storage storage,
      CacheFolder disk,
      Supplier<Optional<Cache>> raw,
      boolean isForLabels,
      SourceReport report) {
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
        report);
  }

  private ShufflePolicy.Order order() {
    // The planner's windows cannot grow.
    if (isServed && (options.isWeighted() || options.isSet(Option.RESCAN))) {
      return ShufflePolicy.Order.SCATTERED;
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
}
