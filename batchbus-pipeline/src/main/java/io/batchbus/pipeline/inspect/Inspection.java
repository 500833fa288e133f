package io.batchbus.pipeline.inspect;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.CatalogSource;
import io.batchbus.pipeline.source.catalog.DamagedFileException;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Pieces;
import io.batchbus.source.SampleRandom;
import io.batchbus.source.StoredSample;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Consumer;

/** Decodes every sample whole, and prepares it once. */
public final class Inspection {
  private static final int MAX_THREADS_FOR_FETCHING = 32;

  /** Neighbouring samples that are bad for one reason. */
  public record Finding(int first, int count, String reason) {}

  private final CatalogSource source;
  private final Set<Integer> damagedPieces = ConcurrentHashMap.newKeySet();
  private final AtomicLong next = new AtomicLong();
  private final AtomicInteger done = new AtomicInteger();
  private final Consumer<Finding> whenBad;

  /** Findings are reported from several threads. */
  public Inspection(CatalogSource source, Consumer<Finding> whenBad) {
    this.source = source;
    this.whenBad = whenBad;
  }

  public int done() {
    return done.get();
  }

  public void run(int threads) {
    RowPreparer.onThreads(
        Math.max(threads, Math.min(source.fetchers(), MAX_THREADS_FOR_FETCHING)), this::work);
  }

  private void work() {
    try (RowPreparer preparer = new RowPreparer(source)) {
      List<MemorySegment> row = preparer.newRow();
      for (long sample = next.getAndIncrement();
          sample < source.size();
          sample = next.getAndIncrement()) {
        inspect(preparer, (int) sample, row);
        done.incrementAndGet();
      }
    } finally {
      next.set(source.size());
    }
  }

  private void inspect(RowPreparer preparer, int sample, List<MemorySegment> row) {
    if (source.pieces().filter(all -> damagedPieces.contains(all.pieceOf(sample))).isPresent()) {
      return;
    }
    try {
      StoredSample stored = source.fetchers() > 0 ? source.read(sample) : StoredSample.NOTHING;
      preparer.writer.verify(sample, stored);
      try {
        preparer.writer.write(sample, stored, new SampleRandom(sample), row);
      } catch (BatchbusException e) {
        throw new BadSampleException("it would fail the stream: " + e.getMessage());
      }
    } catch (BadSampleException e) {
      whenBad.accept(new Finding(sample, 1, String.valueOf(e.getMessage())));
    } catch (DamagedFileException e) {
      Pieces pieces = source.pieces().orElseThrow(() -> e);
      int piece = pieces.pieceOf(sample);
      if (damagedPieces.add(piece)) {
        whenBad.accept(
            new Finding(pieces.start(piece), pieces.size(piece), String.valueOf(e.getMessage())));
      }
    }
  }
}
