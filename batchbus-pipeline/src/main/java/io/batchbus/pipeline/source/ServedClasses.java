package io.batchbus.pipeline.source;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.pipeline.cache.CacheFolder;
import io.batchbus.pipeline.storage.Locations;
import java.nio.ByteBuffer;
import java.util.List;

/**
 * The classes with which a source was last served. They are kept with its listings, so that
 * validation data can be checked against training data that is anywhere.
 */
record ServedClasses(String source, List<String> classes) {
  private static final String NAME = "classes";
  private static final String VERSION = "1";

  static void save(String source, List<String> classes, CacheFolder disk) {
    byte[] content = (Locations.shown(source) + "\0" + String.join("\0", classes)).getBytes(UTF_8);
    if (disk.listing(NAME, VERSION).filter(ByteBuffer.wrap(content)::equals).isEmpty()) {
      disk.saveListing(NAME, VERSION, content);
    }
  }

  static List<ServedClasses> all(CacheFolder disk) {
    return disk.listingsOfAll(NAME, VERSION).stream()
        .map(content -> List.of(UTF_8.decode(content).toString().split("\0", -1)))
        .map(texts -> new ServedClasses(texts.getFirst(), texts.subList(1, texts.size())))
        .toList();
  }
}
