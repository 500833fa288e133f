package io.batchbus.pipeline;

import io.batchbus.BatchbusException;
import io.batchbus.linux.FreeMemory;
import io.batchbus.pipeline.cache.Cache;
import io.batchbus.pipeline.cache.CacheFolder;
import io.batchbus.pipeline.cache.MemoryCache;
import io.batchbus.pipeline.catalog.Catalog;
import io.batchbus.pipeline.catalog.Once;
import io.batchbus.pipeline.catalog.Survey;
import io.batchbus.pipeline.fetch.Shelf;
import io.batchbus.pipeline.fetch.Tally;
import io.batchbus.pipeline.folder.ClassNames;
import io.batchbus.pipeline.media.Medium;
import io.batchbus.pipeline.peers.Peers;
import io.batchbus.pipeline.rows.CheckedRecipe;
import io.batchbus.pipeline.rows.Decoding;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Names;
import io.batchbus.pipeline.storage.Patterns;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.server.StreamSettings;
import io.batchbus.text.Printable;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.function.Consumer;
import java.util.function.Supplier;
import java.util.stream.Collectors;

/**
 * How a source is read, for the command line and the Java API to fill in. They check the values.
 */
public final class SourceOptions {
  public static final List<String> CACHES = List.of("off", "raw", "decoded");
  public static final int MAX_FETCHERS = 1024;
  public static final long DEFAULT_WINDOW_BYTES = 256 << 20;

  private static final int REMOTE_FETCHERS = 96;
  private static final int PACKED_FETCHERS = 32;
  private static final int PIECES_PER_WINDOW = 64;
  private static final long MAX_PIECE_BYTES = 4 << 20;

  public Optional<Path> classes = Optional.empty();
  public Optional<String> mediaColumn = Optional.empty();
  public Optional<String> labelColumn = Optional.empty();
  public Optional<String> base = Optional.empty();
  public Optional<String> cache = Optional.empty();
  public Optional<Long> cacheBytes = Optional.empty();
  public Optional<Boolean> cachesInMemory = Optional.empty();
  public Optional<Path> cacheFolder = Optional.empty();
  public Optional<Integer> maxSide = Optional.empty();
  public Optional<Integer> fetchers = Optional.empty();
  public Optional<Peers> peers = Optional.empty();
  public long windowBytes = DEFAULT_WINDOW_BYTES;
  public Duration patience = StreamSettings.DEFAULT_STALL_TIMEOUT;
  public boolean appliesOrientation = true;
  public boolean failsOnError;
  public boolean rescans;

  public SourceOptions() {}

  /** Returns a source as it is called from any working folder. */
  public static String absolute(String source) {
    if (!Storage.isRemote(source) && source.indexOf('\0') < 0 && Files.exists(Path.of(source))) {
      try {
        Path path = Path.of(source).toAbsolutePath();
        // A manifest's paths start from where its link is, as in a Hugging Face snapshot.
        return (Files.isDirectory(path)
                ? path.toRealPath()
                : Objects.requireNonNull(path.getParent()).toRealPath().resolve(path.getFileName()))
            .toString();
      } catch (IOException e) {
        throw new BatchbusException(
            "cannot read " + Printable.of(source) + ". Check its permissions", e);
      }
    }
    return Patterns.parts(source).stream()
        .map(
            part ->
                Storage.isRemote(part) || part.isEmpty()
                    ? part
                    : Path.of(part).toAbsolutePath().normalize().toString())
        .collect(Collectors.joining("::"));
  }

  /** Returns its name without the passwords and signatures that URLs may hold. */
  public static String shown(String source) {
    return Patterns.parts(absolute(source)).stream()
        .map(Blob::shown)
        .collect(Collectors.joining("::"));
  }

  /** Lists the source, and sets up its caches. */
  public CatalogSource open(String name, CheckedRecipe recipe, Consumer<String> warn) {
    String source = absolute(name);
    Storage storage = new Storage(patience);
    // A range of shards that has grown is still the same source.
    CacheFolder disk =
        new CacheFolder(cacheFolder, shown(source).replaceAll("\\{\\d+\\.\\.\\d+}", "{}"), warn);
    boolean isDecoded = cache.equals(Optional.of("decoded"));
    checkCache(source, disk, isDecoded && recipe.medium() != Medium.IMAGE);
    Supplier<Optional<Cache>> raw =
        Once.of(
            () ->
                cache.equals(Optional.of("off"))
                    ? Optional.empty()
                    : isDecoded
                        ? disk.open("raw", OptionalLong.empty())
                        : openCache(disk, "raw", false));
    boolean wantsRaw = cache.equals(Optional.of("raw")) || peers.isPresent();
    Survey survey =
        new Survey(
            recipe.medium(),
            storage,
            disk,
            () -> wantsRaw || source.contains("://") ? raw.get() : Optional.empty(),
            classes.map(ClassNames::from),
            mediaColumn,
            labelColumn,
            Math.min(MAX_PIECE_BYTES, windowBytes / PIECES_PER_WINDOW),
            peers,
            warn);
    Catalog catalog = new Recognition(this, survey).open(source);
    if (!catalog.hasMedia() && !recipe.isBuiltIn()) {
      throw new BatchbusException(
          Printable.of(
              "the recipe reads %s, and the source has only: %s. Name the one to decode with --media-column"
                  .formatted(
                      recipe.medium(),
                      catalog.attributes().stream()
                          .map(each -> each.field().name())
                          .collect(Collectors.joining(", ")))));
    }
    Shelf shelf =
        new Shelf(
            catalog,
            wantsRaw || catalog.isRemote() ? raw.get() : Optional.empty(),
            fetchers.orElse(usualFetchers(catalog)),
            windowBytes,
            peers);
    String variant =
        "decoded-%s-%s-%08x"
            .formatted(
                maxSide.map(String::valueOf).orElse("full"),
                appliesOrientation ? "upright" : "as-stored",
                mediaColumn.orElse("").hashCode());
    Optional<Tally> decoded =
        Optional.of(variant)
            .filter(_ -> isDecoded && catalog.hasMedia())
            .map(
                folder ->
                    openCache(disk, folder, cacheFolder.isEmpty())
                        .orElseGet(() -> new MemoryCache(1)))
            .map(kept -> new Tally("decoded", kept));
    return new CatalogSource(
        shelf,
        storage,
        new Decoding(appliesOrientation, decoded, maxSide.orElse(Integer.MAX_VALUE)),
        recipe);
  }

  private int usualFetchers(Catalog catalog) {
    if (catalog instanceof Catalog.Packed) {
      return PACKED_FETCHERS;
    }
    return catalog.isRemote() || peers.isPresent() ? REMOTE_FETCHERS : 0;
  }

  private void checkCache(String source, CacheFolder disk, boolean decodesNoImages) {
    if (peers.isPresent() && cache.equals(Optional.of("off"))) {
      throw new BatchbusException("--peers shares a cache. Leave --cache off out");
    }
    if (decodesNoImages) {
      throw new BatchbusException("--cache decoded holds only images. Use --cache raw");
    }
    if (cacheFolder.isPresent()
        && !Storage.isRemote(source)
        && disk.path().normalize().startsWith(source)
        && !Names.isJunk(disk.path().normalize().toString().substring(source.length()))) {
      throw new BatchbusException(
          "--cache-dir is inside the source, where it would become a class. Choose another folder");
    }
  }

  private Optional<Cache> openCache(CacheFolder disk, String name, boolean usuallyInMemory) {
    if (cachesInMemory.orElse(usuallyInMemory)) {
      return Optional.of(new MemoryCache(cacheBytes.orElseGet(() -> FreeMemory.bytes() / 2)));
    }
    return disk.open(name, cacheBytes.map(OptionalLong::of).orElse(OptionalLong.empty()));
  }
}
