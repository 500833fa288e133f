package io.batchbus.pipeline.source.table;

import io.batchbus.pipeline.source.catalog.ColumnTable;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.storage.Blob;
import java.io.IOException;
import java.util.List;
import java.util.Locale;
import java.util.function.Predicate;

/** Gets the index of each file of a table: the saved one, or else a new one. */
public final class TableIndexes {
  /** How much memory the lists of one table may take. Each file has a share, by its size. */
  static final long MAX_LIST_BYTES = 1 << 30;

  private static final int FORMAT = 2;

  /** How a format's files are indexed. */
  public interface Opener<F extends TableFile> {
    F open(Blob file) throws IOException;

    /** Returns the features that another file declares, in place of this one's own. */
    default Features features(Blob file) {
      return Features.NONE;
    }

    /** Adds what the format needs to read the samples' bytes. */
    default void locate(F file, TableIndex index) throws IOException {}
  }

  private interface Task<F, T> {
    T run(F file, TableIndexer indexer) throws IOException;
  }

  private final TableFormat format;
  private final ListingContext context;

  public TableIndexes(TableFormat format, ListingContext context) {
    this.format = format;
    this.context = context;
  }

  public <F extends TableFile> List<TableIndex> of(List<Blob> files, Opener<F> opener) {
    double bytes = Math.max(1, files.stream().mapToLong(Blob::size).sum());
    return ListingContext.forEach(
        files, file -> of(file, opener, (long) (MAX_LIST_BYTES * (file.size() / bytes))));
  }

  private <F extends TableFile> TableIndex of(Blob blob, Opener<F> opener, long listBytes) {
    String first =
        String.join(
                " ",
                format.name().toLowerCase(Locale.ROOT),
                context.mediaType().name(),
                context.mediaColumn().orElse(""))
            + (context.annotations().boxFormat().isPresent() ? " with boxes" : "");
    String variant =
        String.join(
            "\0",
            first,
            "format " + FORMAT,
            context.labelColumn().orElse(""),
            opener.features(blob).digest());
    Task<F, ColumnTable> index =
        (file, indexer) -> {
          TableIndex made = indexer.index(listBytes);
          opener.locate(file, made);
          return made.saved();
        };
    Predicate<ColumnTable> holds =
        old -> run(blob, opener, (_, indexer) -> indexer.confirms(new TableIndex(blob, old)));
    return new TableIndex(
        blob,
        context
            .savedIndexOf(blob, variant)
            .or(() -> context.savedIndexOf(blob, first).filter(holds))
            .filter(TableIndex::isComplete)
            .orElseGet(
                () ->
                    context.indexOf(
                        blob, variant, TableIndex::isComplete, () -> run(blob, opener, index))));
  }

  private <F extends TableFile, T> T run(Blob blob, Opener<F> opener, Task<F, T> task) {
    Features declared = opener.features(blob);
    return format.read(
        blob,
        () -> {
          try (F file = opener.open(blob)) {
            Features features = declared.equals(Features.NONE) ? Features.of(file) : declared;
            return task.run(file, new TableIndexer(file, blob, features, context));
          }
        });
  }
}
