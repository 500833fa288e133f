package io.batchbus.pipeline.source.joined;

import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.ColumnTable;
import io.batchbus.pipeline.source.catalog.Labels;
import io.batchbus.source.SampleRandom;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Optional;

/**
 * How a growing manifest or folder of shards has been numbered. It is kept on disk for later
 * servers.
 *
 * @param identity with {@code details}, that of its first listing
 * @param checksum covers the names and labels of the {@code size} samples that it has had
 */
record GrowthRecord(
    String identity,
    long details,
    List<String> classes,
    List<String> boxClasses,
    int size,
    long checksum) {
  static GrowthRecord first(Member member) {
    Catalog catalog = member.catalog();
    long details = catalog.details() ^ catalog.annotations().checksum();
    return new GrowthRecord(catalog.identity(), details, List.of(), List.of(), 0, 0)
        .grownTo(member);
  }

  GrowthRecord grownTo(Member member) {
    Catalog catalog = member.catalog();
    return new GrowthRecord(
        identity,
        details,
        ClassUnion.extending(classes, Members.classesOf(member)),
        ClassUnion.extending(boxClasses, catalog.annotations().names()),
        catalog.size(),
        checksumOf(catalog, catalog.size()));
  }

  /** Returns whether a listing starts with the samples that it has had. */
  boolean isStartOf(Catalog catalog) {
    return catalog.size() >= size && checksumOf(catalog, size) == checksum;
  }

  private static long checksumOf(Catalog catalog, int size) {
    Optional<Labels> labels = catalog.labels();
    List<String> names = labels.map(Labels::classes).orElse(List.of());
    long sum = 0;
    for (int sample = 0; sample < size; sample++) {
      long own = 0; // In any order, since a new class may come before the others.
      for (int label : labels.isEmpty() ? new int[0] : labels.get().classesOf(sample)) {
        own += label >= 0 && label < names.size() ? names.get(label).hashCode() : label;
      }
      sum = SampleRandom.hash(SampleRandom.hash(sum, catalog.key(sample).hashCode()), own);
    }
    return sum;
  }

  static GrowthRecord of(ByteBuffer bytes) {
    ColumnTable table = ColumnTable.of(bytes);
    long[] numbers = table.integers("numbers");
    return new GrowthRecord(
        table.texts("identity").getFirst(),
        numbers[0],
        table.texts("classes"),
        table.texts("classes of boxes"),
        (int) numbers[1],
        numbers[2]);
  }

  byte[] toBytes() {
    return new ColumnTable()
        .with("identity", List.of(identity))
        .with("numbers", details, size, checksum)
        .with("classes", classes)
        .with("classes of boxes", boxClasses)
        .toBytes();
  }
}
