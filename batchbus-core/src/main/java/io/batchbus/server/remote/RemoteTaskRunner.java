package io.batchbus.server.remote;

import io.batchbus.source.BadSampleException;
import io.batchbus.source.IndexedSource;
import io.batchbus.source.SampleRandom;
import io.batchbus.source.StoredSample;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;

/** Prepares another machine's blocks, on the calling thread. */
public final class RemoteTaskRunner implements AutoCloseable {
  private static final int ALIGNMENT = 64;

  private final IndexedSource source;
  private final IndexedSource.RowWriter writer;
  private final List<List<MemorySegment>> rows = new ArrayList<>();

  public RemoteTaskRunner(IndexedSource source) {
    this.source = source;
    writer = source.newWriter();
  }

  /** Returns the shared fields of each row in turn. They are valid until the next call. */
  public List<MemorySegment> run(RemoteTask task) throws BadSampleException {
    int count = task.samples().size();
    while (rows.size() < count) {
      rows.add(
          Stream.concat(source.fields().stream(), source.hiddenFields().stream())
              .map(field -> Arena.ofAuto().allocate(field.rowBytes(), ALIGNMENT))
              .toList());
    }
    List<CompletableFuture<StoredSample>> fetches =
        task.samples().stream().map(source::fetch).toList();
    try {
      for (int row = 0; row < count; row++) {
        long sample = task.samples().get(row);
        fetches.get(row).exceptionally(_ -> StoredSample.NOTHING).join();
        try {
          writer.write(
              sample,
              StoredSample.resultOf(fetches.get(row)),
              new SampleRandom(task.states().get(row)),
              rows.get(row));
        } catch (BadSampleException e) {
          throw new BadSampleException(source.describe(sample) + ": " + e.getMessage());
        }
      }
    } finally {
      fetches.forEach(
          fetch -> {
            var _ = fetch.thenAccept(fetched -> fetched.release().run());
          });
    }
    if (source.finishesBlocks()) {
      writer.finish(rows.subList(0, count));
    }
    return rows.stream()
        .limit(count)
        .flatMap(row -> row.stream().limit(source.fields().size()))
        .toList();
  }

  @Override
  public void close() {
    writer.close();
  }
}
