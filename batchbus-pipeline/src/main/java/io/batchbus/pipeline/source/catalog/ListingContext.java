package io.batchbus.pipeline.source.catalog;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.cache.Cache;
import io.batchbus.pipeline.cache.CacheFolder;
import io.batchbus.pipeline.cache.Peers;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.FileStamp;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.text.Printable;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.function.BiPredicate;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.function.Supplier;
import java.util.stream.IntStream;

/**
 * The options and services that a format needs to list a source.
 *
 * @param mediaType that of the recipe, which is one of {@code mediaTypes}
 * @param raw gets the samples that listing has to read anyway
 * @param classes the names that give the labels, if they are not the source's own
 * @param isMultiHot whether a table's labels must be multi-hot, since its training data's are
 * @param layout that of a folder or an archive, if the user has chosen it
 * @param archiveFolder the folder in an archive that is the source; empty, or ending in a slash
 * @param isForLabels whether only its labels are wanted, so that its files need not be found
 * @param grows whether the source is listed again for new samples
 * @param windowBytes how much of a packed source is shuffled at a time
 */
public record ListingContext(
    MediaType mediaType,
    List<MediaType> mediaTypes,
    Storage storage,
    CacheFolder disk,
    Supplier<Optional<Cache>> raw,
    Optional<List<String>> classes,
    boolean isMultiHot,
    Optional<String> mediaColumn,
    Optional<String> labelColumn,
    AnnotationOptions annotations,
    Optional<String> base,
    Optional<Layout> layout,
    String archiveFolder,
    boolean isForLabels,
    boolean grows,
    boolean failsOnError,
    long windowBytes,
    Optional<Peers> peers,
    SourceReport report) {
  private static final int AT_ONCE = 16;
  private static final int PIECES_PER_WINDOW = 64;
  private static final long MAX_PIECE_BYTES = 4 << 20;

  /** Returns how much of a remote shard is read at once. */
  public long pieceBytes() {
    return Math.min(MAX_PIECE_BYTES, windowBytes / PIECES_PER_WINDOW);
  }

  public ListingContext withClasses(List<String> pinned, boolean asMultiHot) {
    return with(
        Optional.of(pinned), asMultiHot, annotations, base, layout, archiveFolder, isForLabels);
  }

  public ListingContext withBoxClasses(List<String> pinned) {
    return with(
        classes,
        isMultiHot,
        annotations.withBoxClasses(pinned),
        base,
        layout,
        archiveFolder,
        isForLabels);
  }

  /** Returns the names that give the labels of boxes, if they are not the source's own. */
  public Optional<List<String>> boxClasses() {
    return annotations.boxClasses().or(() -> classes);
  }

  /** Returns the label of each of the classes that a source names for its boxes. */
  public List<Integer> boxLabelsOf(List<String> names, String whose) {
    BoxClasses own = new BoxClasses(names);
    BoxClasses served = new BoxClasses(boxClasses().orElse(names));
    List<String> missing = own.missingFrom(served);
    if (!missing.isEmpty()) {
      throw new BatchbusException(
          Printable.of(
              "%s has %s that --classes lacks. Complete that list"
                  .formatted(whose, Examples.of(missing, "class"))));
    }
    return own.labelsIn(served);
  }

  public ListingContext withoutClasses() {
    return with(
        Optional.empty(), isMultiHot, annotations, base, layout, archiveFolder, isForLabels);
  }

  public ListingContext withBase(Optional<String> other) {
    return with(classes, isMultiHot, annotations, other, layout, archiveFolder, isForLabels);
  }

  /** Returns one whose files are found from that base, even if this one wants only labels. */
  public ListingContext withFilesFrom(Optional<String> other) {
    return with(classes, isMultiHot, annotations, other, layout, archiveFolder, false);
  }

  public ListingContext withLayout(Layout chosen) {
    return with(
        classes, isMultiHot, annotations, base, Optional.of(chosen), archiveFolder, isForLabels);
  }

  public ListingContext inArchive(String folder) {
    return with(classes, isMultiHot, annotations, base, layout, folder, isForLabels);
  }

  private ListingContext with(
      Optional<List<String>> classes,
      boolean isMultiHot,
      AnnotationOptions annotations,
      Optional<String> base,
      Optional<Layout> layout,
      String archiveFolder,
      boolean isForLabels) {
    return new ListingContext(
        mediaType,
        mediaTypes,
        storage,
        disk,
        raw,
        classes,
        isMultiHot,
        mediaColumn,
        labelColumn,
        annotations,
        base,
        layout,
        archiveFolder,
        isForLabels,
        grows,
        failsOnError,
        windowBytes,
        peers,
        report);
  }

  /** Returns the saved index of that version of a file, or else builds and saves it. */
  public ColumnTable indexOf(Blob file, String variant, Supplier<ColumnTable> factory) {
    return indexOf(file, variant, _ -> true, factory);
  }

  /** Also builds it again if the saved one lacks something that is now read. */
  public ColumnTable indexOf(
      Blob file, String variant, Predicate<ColumnTable> isComplete, Supplier<ColumnTable> factory) {
    String name = Blob.lasting(file.name()) + "\0" + variant;
    String version = FileStamp.versionOf(file);
    return savedIndexOf(file, variant)
        .filter(isComplete)
        .orElseGet(
            () -> {
              ColumnTable index = factory.get();
              disk.saveListing(name, version, index.toBytes());
              return index;
            });
  }

  /** Returns the saved index of that version of a file, if there is one. */
  public Optional<ColumnTable> savedIndexOf(Blob file, String variant) {
    String name = Blob.lasting(file.name()) + "\0" + variant;
    return disk.listing(name, FileStamp.versionOf(file))
        .or(() -> savedBySizeAndDate(name, file))
        .map(ColumnTable::of);
  }

  /** An index that was saved by size and date alone holds if the file is untouched since. */
  private Optional<ByteBuffer> savedBySizeAndDate(String name, Blob file) {
    return disk.listingSavedAt(name)
        .filter(
            time ->
                !Storage.isRemote(file.name())
                    && FileStamp.isSettledBefore(Path.of(file.name()), time))
        .flatMap(_ -> disk.listing(name, file.version()));
  }

  /** Reads a file through for its index, and offers its samples to a raw cache on the way. */
  public interface Indexer {
    ColumnTable index(Blob file, Supplier<Optional<Cache>> raw);
  }

  /** Returns each file's index. Among peers, one node reads a file and the others ask it. */
  public List<ColumnTable> indexesOf(
      List<Blob> files,
      String variant,
      BiPredicate<Blob, ColumnTable> isComplete,
      Indexer indexer) {
    List<Supplier<ColumnTable>> own =
        files.stream()
            .map(
                file ->
                    Lazy.of(
                        () ->
                            indexOf(
                                file,
                                variant,
                                saved -> isComplete.test(file, saved),
                                () -> indexer.index(file, raw))))
            .toList();
    if (peers.isEmpty()) {
      return forEach(own, Supplier::get);
    }
    Peers nodes = peers.get();
    List<String> names =
        files.stream()
            .map(
                file ->
                    file.name().replaceAll("\\?.*", "").replaceAll(".*/", "") + " " + file.size())
            .toList();
    String dataset = Catalog.identityOf(names.size(), names::get).replace("samples", "shards");
    nodes.offer(
        Peers.Topic.INDEX,
        dataset,
        number ->
            number >= 0 && number < files.size() && nodes.holderOf(number) == nodes.self()
                ? List.of(MemorySegment.ofArray(own.get(number).get().toBytes()))
                : List.of());
    return forEach(
        IntStream.range(0, files.size()).boxed().toList(),
        number -> {
          int holder = nodes.holderOf(number);
          Blob file = files.get(number);
          Supplier<ColumnTable> ask =
              () ->
                  nodes
                      .ask(holder, Peers.Topic.INDEX, dataset, number)
                      .map(bytes -> ColumnTable.of(bytes.asByteBuffer()))
                      .orElseGet(() -> indexer.index(file, Optional::empty));
          return holder == nodes.self()
              ? own.get(number).get()
              : indexOf(file, variant, saved -> isComplete.test(file, saved), ask);
        });
  }

  /** Does the work for several things at once, and stops at the first failure. */
  public static <T, R> List<R> forEach(List<T> things, Function<T, R> work) {
    ExecutorService pool =
        Executors.newFixedThreadPool(
            AT_ONCE, Thread.ofPlatform().name("batchbus-listing").daemon().factory());
    try {
      return things.stream()
          .map(thing -> CompletableFuture.supplyAsync(() -> work.apply(thing), pool))
          .toList()
          .stream()
          .map(CompletableFuture::join)
          .toList();
    } catch (CompletionException e) {
      throw e.getCause() instanceof RuntimeException cause ? cause : e;
    } finally {
      pool.shutdownNow();
    }
  }

  public void warn(String message) {
    report.warn(message);
  }
}
