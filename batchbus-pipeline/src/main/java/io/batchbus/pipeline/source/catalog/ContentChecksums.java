package io.batchbus.pipeline.source.catalog;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.source.SampleRandom;
import java.util.Objects;
import java.util.function.IntFunction;
import java.util.zip.CRC32;

/**
 * Checksums of what a {@link Catalog#identity} leaves out. They are stored in checkpoints, so their
 * values must not change, and they stay the same wherever the source is moved.
 */
public final class ContentChecksums {
  private ContentChecksums() {}

  /** Covers the labels, the classes' names and the details of the samples that it first had. */
  public static String of(Catalog catalog) {
    int size = Catalog.sizeIn(catalog.identity());
    long sum = catalog.details() ^ catalog.annotations().checksum();
    if (catalog.labels().isPresent()) {
      Labels labels = catalog.labels().get();
      int[] names = labels.classes().stream().mapToInt(String::hashCode).toArray();
      for (int sample = 0; sample < size; sample++) {
        for (long label : labels.classesOf(sample)) {
          long name = label >= 0 && label < names.length ? names[(int) label] : 0;
          sum = SampleRandom.hash(sum, name << Integer.SIZE ^ label);
        }
        sum = labels.isMultiHot() ? SampleRandom.hash(sum, names.length) : sum;
      }
    }
    return "%08x".formatted((int) (sum ^ sum >>> Integer.SIZE));
  }

  /** Covers the paths of files from below the deepest folder that holds them all. */
  public static long ofPaths(int count, IntFunction<String> paths) {
    String common = lasting(paths.apply(0));
    // From the end, since the last path of a sorted list usually settles it at once.
    for (int n = count - 1; n >= 0 && !common.isEmpty(); n--) {
      String name = lasting(paths.apply(n));
      while (!name.startsWith(common) || !(common.isEmpty() || common.endsWith("/"))) {
        common = common.substring(0, common.lastIndexOf('/', common.length() - 2) + 1);
      }
    }
    CRC32 sum = new CRC32();
    for (int n = 0; n < count; n++) {
      sum.update(lasting(paths.apply(n)).substring(common.length()).getBytes(UTF_8));
    }
    return sum.getValue();
  }

  /** Adds a column to a checksum. */
  public static long with(long sum, Column column) {
    long all = sum;
    for (int row = 0; row < column.rows(); row++) {
      long value =
          switch (column) {
            case Column.Longs(long[] values) -> values[row];
            case Column.Doubles(double[] values) -> Double.doubleToLongBits(values[row]);
            case Column.Floats(float[] values) -> Float.floatToIntBits(values[row]);
            case Column.Lists lists -> lists.length(row);
            case Column.Texts texts ->
                lasting(Objects.requireNonNullElse(texts.text(row), "")).hashCode();
          };
      all = SampleRandom.hash(all, value);
    }
    return column instanceof Column.Lists lists ? with(all, lists.items()) : all;
  }

  private static String lasting(String text) {
    return text.contains("://") && Storage.isRemote(text) ? Blob.lasting(text) : text;
  }
}
