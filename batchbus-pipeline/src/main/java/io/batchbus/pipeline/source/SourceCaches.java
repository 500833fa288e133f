package io.batchbus.pipeline.source;

import io.batchbus.BatchbusException;
import io.batchbus.os.linux.FreeMemory;
import io.batchbus.pipeline.cache.Cache;
import io.batchbus.pipeline.cache.CacheFolder;
import io.batchbus.pipeline.cache.MemoryCache;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.Lazy;
import io.batchbus.pipeline.spec.Option;
import io.batchbus.pipeline.spec.StreamOptions;
import io.batchbus.pipeline.storage.Endpoints;
import io.batchbus.pipeline.storage.FileNames;
import io.batchbus.pipeline.storage.Locations;
import io.batchbus.pipeline.storage.Storage;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.function.Consumer;
import java.util.function.Supplier;

/** The caches that the options give one source. Each is opened when it is first needed. */
final class SourceCaches {
  final CacheFolder disk;
  final Supplier<Optional<Cache>> raw;
  private final StreamOptions options;
  private final String kind;

  /**
   * A command that only looks at the source fills no cache, and uses none unless it is asked to.
   */
  SourceCaches(String source, StreamOptions options, boolean isServed, Consumer<String> warn) {
    this.options = options;
    kind = options.text(Option.CACHE).orElse(isServed ? "" : "off");
    disk = diskOf(source, options, warn);
    raw = Lazy.of(() -> areDecoded() ? disk.open("raw", OptionalLong.empty()) : open("raw", false));
    if (options.isGiven(Option.CACHE_DIR)
        && !Storage.isRemote(source)
        && disk.path().normalize().startsWith(source)
        && !FileNames.isJunk(disk.path().normalize().toString().substring(source.length()))) {
      throw new BatchbusException(
          "--cache-dir is inside the source, where it would become a class. Choose another folder");
    }
  }

  static CacheFolder diskOf(String source, StreamOptions options, Consumer<String> warn) {
    // A range of shards that has grown is still the same source.
    return new CacheFolder(
        options.path(Option.CACHE_DIR),
        Endpoints.cacheName(Locations.shown(source)).replaceAll("\\{\\d+\\.\\.\\d+}", "{}"),
        warn);
  }

  private boolean areDecoded() {
    return kind.equals("decoded");
  }

  Optional<Cache> decodedFor(Catalog catalog) {
    if (!areDecoded() || !catalog.hasMedia()) {
      return Optional.empty();
    }
    String variant =
        "decoded-%s-%s-%08x"
            .formatted(
                options.count(Option.CACHE_MAX_SIDE).map(String::valueOf).orElse("full"),
                options.isSet(Option.IGNORE_EXIF) ? "as-stored" : "upright",
                options.text(Option.MEDIA_COLUMN).orElse("").hashCode());
    return open(variant, !options.isGiven(Option.CACHE_DIR))
        .or(() -> Optional.of(new MemoryCache(1)));
  }

  private Optional<Cache> open(String name, boolean inMemoryByDefault) {
    if (kind.equals("off")) {
      return Optional.empty();
    }
    Optional<Long> cacheBytes = options.number(Option.CACHE_SIZE);
    if (options.text(Option.CACHE_IN).map("memory"::equals).orElse(inMemoryByDefault)) {
      return Optional.of(new MemoryCache(cacheBytes.orElseGet(() -> FreeMemory.bytes() / 2)));
    }
    return disk.open(name, cacheBytes.map(OptionalLong::of).orElse(OptionalLong.empty()));
  }
}
