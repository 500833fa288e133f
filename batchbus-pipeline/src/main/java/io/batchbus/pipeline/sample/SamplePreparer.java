package io.batchbus.pipeline.sample;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Field;
import io.batchbus.source.RowSchema;
import io.batchbus.source.SampleRandom;
import io.batchbus.source.StoredSample;
import io.batchbus.text.Printable;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.function.LongConsumer;
import java.util.stream.IntStream;

/** Decodes samples of one kind, and fills a recipe's fields from them. */
public interface SamplePreparer {
  /** Returns the recipe's outputs, the true lengths of those that have any, and the extras. */
  List<Field> fields();

  /** Returns where the values are of those fields that have no fixed shape, by their names. */
  default Map<String, VaryingTensors> varying() {
    return Map.of();
  }

  /** Returns the roles of the further fields that consumers get, by their names and in order. */
  default Map<String, RowSchema.Role> extras() {
    return Map.of();
  }

  Worker newWorker();

  default Map<String, Long> counters() {
    return Map.of();
  }

  /**
   * One recipe's row, whose fields are found by name.
   *
   * @param worker that recipe's, for the calling thread
   * @param spentNs is told the time that the row took apart from the decoding
   */
  record Target(
      Worker worker,
      SampleRandom random,
      Function<String, MemorySegment> row,
      LongConsumer spentNs) {}

  /** One thread's decoders and memory. */
  interface Worker extends AutoCloseable {
    /**
     * Decodes the sample once, fills the rows of recipes of its own kind, and returns the sample's
     * stored parts. No row depends on which others are filled with it.
     */
    StoredSample write(int sample, StoredSample fetched, List<Target> targets)
        throws BadSampleException;

    /** Decodes all of a sample, of which a row may need only a part. */
    void verify(int sample, StoredSample fetched) throws BadSampleException;

    /** Lets other threads have the memory of the last sample, whose parts are then invalid. */
    default void release() {}

    @Override
    void close();
  }

  /** Finds something out about a sample, such as its size. */
  interface Probe<T> {
    T at(int sample) throws BadSampleException;

    /** Returns some samples that stand for all, and are quick to read. */
    static int[] someOf(Catalog catalog) {
      IntStream.Builder some = IntStream.builder();
      int first = 0;
      for (Catalog source : catalog.sources()) {
        int count = Math.min(source.size(), source.isRemote() ? 8 : 200);
        double step = source instanceof Catalog.BySample ? (double) source.size() / count : 1;
        for (int number = 0; number < count; number++) {
          some.add(first + (int) (number * step));
        }
        first += source.size();
      }
      return some.build().toArray();
    }

    default T ofFirstGood(Catalog catalog) {
      String lastFault = "";
      for (int sample = 0; sample < catalog.size(); sample++) {
        try {
          return at(sample);
        } catch (BadSampleException e) {
          lastFault = Printable.of(catalog.describe(sample) + ": " + e.getMessage());
        }
      }
      throw new BatchbusException("every sample is bad. The last was " + lastFault);
    }
  }
}
