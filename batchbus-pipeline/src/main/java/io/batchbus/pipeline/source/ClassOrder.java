package io.batchbus.pipeline.source;

import io.batchbus.pipeline.cache.CacheFolder;
import io.batchbus.pipeline.source.ServedClasses.Kind;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.ColumnTable;
import io.batchbus.pipeline.source.catalog.Labels;
import io.batchbus.pipeline.source.joined.ClassUnion;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Optional;

/**
 * The order of a source's classes where it does not follow from the source: that of its mixture, or
 * the one in which they came as it grew. It is kept as last served, so that validation data gets it
 * too.
 */
final class ClassOrder {
  private static final String NAME = "order of classes";
  private static final String VERSION = "1";

  private ClassOrder() {}

  /** Without a catalog, the source has its own order. */
  static void save(Optional<Catalog> served, CacheFolder disk) {
    Optional<ByteBuffer> saved = disk.listing(NAME, VERSION);
    byte[] content =
        new ColumnTable()
            .with(
                Kind.SAMPLES.name(),
                served.flatMap(Catalog::labels).map(Labels::classes).orElse(List.of()))
            .with(
                Kind.BOXES.name(),
                served.map(catalog -> catalog.annotations().names()).orElse(List.of()))
            .toBytes();
    if (saved.map(old -> !old.equals(ByteBuffer.wrap(content))).orElse(served.isPresent())) {
      disk.saveListing(NAME, VERSION, content);
    }
  }

  /** Returns the classes that the source was served with, and then any further ones of its own. */
  static List<String> of(List<String> own, Kind kind, CacheFolder disk) {
    List<String> served =
        disk.listing(NAME, VERSION)
            .map(bytes -> ColumnTable.of(bytes).texts(kind.name()))
            .orElse(List.of());
    return own.isEmpty() ? own : ClassUnion.extending(served, own);
  }
}
