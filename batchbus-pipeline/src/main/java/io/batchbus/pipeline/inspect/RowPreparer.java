package io.batchbus.pipeline.inspect;

import io.batchbus.os.linux.Mapping;
import io.batchbus.pipeline.source.CatalogSource;
import io.batchbus.source.Field;
import io.batchbus.source.IndexedSource;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.Executor;
import java.util.stream.Stream;

/** Prepares rows outside any stream, on the calling thread. */
final class RowPreparer implements AutoCloseable {
  private static final int ALIGNMENT = 64;

  final IndexedSource.RowWriter writer;
  final CatalogSource source;
  final List<Field> fields;
  private final List<Mapping> mappings = new ArrayList<>();

  RowPreparer(CatalogSource source) {
    this.source = source;
    writer = source.newWriter();
    fields = Stream.concat(source.fields().stream(), source.hiddenFields().stream()).toList();
  }

  List<MemorySegment> newRow() {
    return fields.stream().map(this::allocate).toList();
  }

  /** A ragged field has far more room than it uses. */
  private MemorySegment allocate(Field field) {
    if (!field.isRagged()) {
      return Arena.ofAuto().allocate(field.rowBytes(), ALIGNMENT);
    }
    mappings.add(Mapping.anonymous(field.rowBytes()));
    return mappings.getLast().memory();
  }

  /** Runs the work on that many threads, until all are done or one fails. */
  static void onThreads(int count, Runnable work) {
    Executor thread = task -> Thread.ofPlatform().daemon().start(task);
    List<CompletableFuture<Void>> all =
        Stream.generate(() -> CompletableFuture.runAsync(work, thread)).limit(count).toList();
    try {
      all.forEach(CompletableFuture::join);
    } catch (CompletionException e) {
      throw e.getCause() instanceof RuntimeException cause ? cause : e;
    }
  }

  @Override
  public void close() {
    writer.close();
    mappings.forEach(Mapping::close);
  }
}
