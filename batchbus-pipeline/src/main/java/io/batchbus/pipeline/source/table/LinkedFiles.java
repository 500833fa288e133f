package io.batchbus.pipeline.source.table;

import io.batchbus.pipeline.source.catalog.FileCatalog;
import io.batchbus.source.BadSampleException;
import io.batchbus.text.Printable;
import java.util.Arrays;

/**
 * The media of the rows that have a path in place of bytes.
 *
 * @param samples those that have a path, in order
 * @param files has a sample for each of them. Its labels and fields are the whole table's
 */
@SuppressWarnings("ArrayRecordComponent") // It is never compared.
record LinkedFiles(int[] samples, FileCatalog files) {
  /** Returns a sample's number among the files; a negative one if its row has bytes. */
  int numberOf(int sample) {
    return Arrays.binarySearch(samples, sample);
  }

  /** Returns a file's version together with its name, which depends on the base. */
  String versionOf(int number, String version) {
    return " " + files.key(number) + " " + version;
  }

  BadSampleException explain(int number, BadSampleException cause) {
    return new BadSampleException(
        Printable.of(
            "the row has no bytes, and names %s: %s"
                .formatted(files.describe(number), cause.getMessage())),
        cause);
  }
}
