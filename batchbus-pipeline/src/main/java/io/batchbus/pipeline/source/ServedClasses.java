package io.batchbus.pipeline.source;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.pipeline.cache.CacheFolder;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.Labels;
import io.batchbus.pipeline.storage.Locations;
import java.nio.ByteBuffer;
import java.util.List;

/**
 * The classes with which a source was last served. They are kept with its listings, so that
 * validation data can be checked against training data that is anywhere.
 */
record ServedClasses(String source, List<String> classes) {
  private static final String VERSION = "1";

  /** What the classes label. Each kind is compared only with its like. */
  enum Kind {
    SAMPLES("classes"),
    BOXES("classes of boxes");

    private final String listing;

    Kind(String listing) {
      this.listing = listing;
    }
  }

  static void save(String source, Catalog catalog, CacheFolder disk) {
    save(source, catalog.labels().map(Labels::classes).orElse(List.of()), Kind.SAMPLES, disk);
    save(source, catalog.annotations().names(), Kind.BOXES, disk);
  }

  private static void save(String source, List<String> classes, Kind kind, CacheFolder disk) {
    byte[] content = (Locations.shown(source) + "\0" + String.join("\0", classes)).getBytes(UTF_8);
    if (!classes.isEmpty()
        && disk.listing(kind.listing, VERSION).filter(ByteBuffer.wrap(content)::equals).isEmpty()) {
      disk.saveListing(kind.listing, VERSION, content);
    }
  }

  static List<ServedClasses> all(Kind kind, CacheFolder disk) {
    return disk.listingsOfAll(kind.listing, VERSION).stream()
        .map(content -> List.of(UTF_8.decode(content).toString().split("\0", -1)))
        .map(texts -> new ServedClasses(texts.getFirst(), texts.subList(1, texts.size())))
        .toList();
  }
}
