package io.batchbus.pipeline.inspect;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.sample.StageTimer;
import io.batchbus.pipeline.source.CatalogSource;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Pieces;
import io.batchbus.source.SampleRandom;
import io.batchbus.source.StoredSample;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.PrimitiveIterator;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;

/**
 * The rates of storage and of preparing, each measured with the other out of the way, as CoorDL's
 * DS-Analyzer does.
 *
 * @param fetchRate samples a second, with nothing decoded
 * @param stageSeconds for one sample on one thread, from memory
 * @param preparedRate samples a second on all threads, from memory
 */
public record Profile(
    int readers,
    long fetched,
    double fetchRate,
    double bytesPerSample,
    Map<String, Double> stageSeconds,
    double preparedRate) {
  private static final int MAX_HELD = 512;
  private static final long MAX_HELD_BYTES = 256 << 20;
  private static final int ROWS_PER_RUN = 16;
  private static final int PIECES_AT_ONCE = 16;

  /** A large prime, whose multiples visit each sample once and lie all over the source. */
  private static final long STRIDE = 2_147_483_647;

  private record FetchedSample(int sample, StoredSample stored) {}

  public double secondsPerSample() {
    return stageSeconds.values().stream().mapToDouble(each -> each).sum();
  }

  /** Each of its four phases takes about that long: fetching, warming up, all threads, and one. */
  public static Profile of(
      CatalogSource source, int threads, Duration phase, Consumer<String> say) {
    say.accept("reading ...");
    int readers = source.fetchers() > 0 ? source.fetchers() : threads;
    List<FetchedSample> samples = new CopyOnWriteArrayList<>();
    AtomicLong count = new AtomicLong();
    AtomicLong bytes = new AtomicLong();
    double seconds =
        fetch(
            source,
            readers,
            phase,
            each -> {
              long size =
                  each.stored.parts().values().stream().mapToLong(MemorySegment::byteSize).sum();
              boolean fits = bytes.getAndAdd(size) < MAX_HELD_BYTES;
              if (count.incrementAndGet() <= MAX_HELD && fits) {
                samples.add(each);
              }
            });
    say.accept("warming up ...");
    prepareOnAll(source, samples, threads, phase);
    say.accept("preparing ...");
    double rate = prepareOnAll(source, samples, threads, phase);
    Map<String, Double> stages = new LinkedHashMap<>();
    try (RowPreparer preparer = new RowPreparer(source);
        StageTimer timer = StageTimer.start()) {
      long rows = prepare(preparer, samples, phase);
      timer.totalsNs().forEach((stage, ns) -> stages.put(stage, (double) ns / 1e9 / (double) rows));
    }
    return new Profile(
        readers,
        count.get(),
        count.doubleValue() / seconds,
        bytes.doubleValue() / count.doubleValue(),
        stages,
        rate);
  }

  /** Reads no sample twice, which would measure a cache. Returns the seconds that it took. */
  private static double fetch(
      CatalogSource source, int readers, Duration phase, Consumer<FetchedSample> take) {
    warmUpReading(source, phase.dividedBy(8));
    long startNs = System.nanoTime();
    PrimitiveIterator.OfInt order =
        order(source, () -> System.nanoTime() - startNs < phase.toNanos()).iterator();
    RowPreparer.onThreads(
        readers,
        () -> {
          while (true) {
            int sample;
            synchronized (order) {
              if (!order.hasNext()) {
                return;
              }
              sample = order.nextInt();
            }
            try {
              take.accept(new FetchedSample(sample, source.read(sample)));
            } catch (BadSampleException e) {
              // It says nothing of the rate; check reports it.
            }
          }
        });
    return (double) (System.nanoTime() - startNs) / 1e9;
  }

  /** A JVM that has just started reads local files far more slowly than it will. */
  private static void warmUpReading(CatalogSource source, Duration time) {
    try {
      for (long startNs = System.nanoTime();
          source.fetchers() == 0 && System.nanoTime() - startNs < time.toNanos(); ) {
        var _ = source.read(0);
      }
    } catch (BadSampleException e) {
      // Then the measuring starts cold.
    }
  }

  /** Pieces that are begun are finished: all their samples have been paid for. */
  private static IntStream order(CatalogSource source, BooleanSupplier hasTime) {
    if (source.pieces().isEmpty()) {
      return LongStream.range(0, source.size())
          .takeWhile(_ -> hasTime.getAsBoolean())
          .mapToInt(n -> (int) (n * STRIDE % source.size()));
    }
    Pieces pieces = source.pieces().get();
    int count = pieces.count();
    int atOnce = Math.min(PIECES_AT_ONCE, Math.ceilDiv(count, pieces.windows()));
    return IntStream.iterate(
            0, first -> first < count && hasTime.getAsBoolean(), first -> first + atOnce)
        .flatMap(
            first -> {
              int[] some = IntStream.range(first, Math.min(count, first + atOnce)).toArray();
              return IntStream.range(0, IntStream.of(some).map(pieces::size).max().orElse(0))
                  .flatMap(
                      place ->
                          IntStream.of(some)
                              .filter(piece -> place < pieces.size(piece))
                              .map(piece -> pieces.start(piece) + place));
            });
  }

  private static double prepareOnAll(
      CatalogSource source, List<FetchedSample> samples, int threads, Duration phase) {
    AtomicLong rows = new AtomicLong();
    long startNs = System.nanoTime();
    RowPreparer.onThreads(
        threads,
        () -> {
          try (RowPreparer preparer = new RowPreparer(source)) {
            rows.addAndGet(prepare(preparer, samples, phase));
          }
        });
    return 1e9 * rows.doubleValue() / (double) (System.nanoTime() - startNs);
  }

  private static long prepare(RowPreparer preparer, List<FetchedSample> samples, Duration phase) {
    List<List<MemorySegment>> rows =
        Stream.generate(preparer::newRow)
            .limit(preparer.source.finishesBlocks() ? ROWS_PER_RUN : 1)
            .toList();
    long count = 0;
    for (long startNs = System.nanoTime();
        count == 0 || System.nanoTime() - startNs < phase.toNanos(); ) {
      for (List<MemorySegment> row : rows) {
        while (!tryToWrite(preparer, samples, count, row)) {
          StageTimer.end("the rest");
        }
        count++;
        StageTimer.end("the rest");
      }
      preparer.writer.finish(rows);
      StageTimer.end(preparer.source.finishesBlocks() ? "Onnx" : "the rest");
    }
    return count;
  }

  private static boolean tryToWrite(
      RowPreparer preparer, List<FetchedSample> samples, long number, List<MemorySegment> row) {
    Object[] all = samples.toArray();
    if (all.length == 0) {
      throw new BatchbusException(
          "every sample that was read is bad. See them with: batchbus check");
    }
    FetchedSample chosen = (FetchedSample) all[(int) (number % all.length)];
    try {
      preparer.writer.write(chosen.sample, chosen.stored, new SampleRandom(number), row);
      return true;
    } catch (BadSampleException e) {
      samples.remove(chosen);
      return false;
    }
  }
}
