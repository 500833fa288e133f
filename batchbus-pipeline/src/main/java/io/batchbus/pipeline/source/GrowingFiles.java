package io.batchbus.pipeline.source;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.ColumnTable;
import io.batchbus.pipeline.source.catalog.ListedSource;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.NoSamplesException;
import io.batchbus.pipeline.source.catalog.SourceVersion;
import io.batchbus.pipeline.source.folder.ListedFolder;
import io.batchbus.pipeline.source.zip.ZipStore;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.pipeline.storage.UnfinishedFiles;
import io.batchbus.text.Printable;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Predicate;
import java.util.stream.Stream;

/**
 * Lists a growing manifest, or the finished shards of a growing source in the order that they came.
 */
record GrowingFiles(String source, ListingContext context) {
  private static final String ORDER = "order of shards";

  ListedSource list() {
    if (Storage.isRemote(source)) {
      throw new BatchbusException("--rescan needs a source on this machine. Leave it out");
    }
    List<Blob> found = find();
    if (found.stream().anyMatch(file -> ZipStore.isZip(file.name()))) {
      throw new BatchbusException(
          "--rescan follows no zip archives. Unpack them, or write tar shards");
    }
    SourceVersion same = SourceResolver.versionOf(found, this::find);
    UnfinishedFiles unfinished = new UnfinishedFiles();
    Predicate<Blob> isUnfinished =
        file -> FileKinds.isShard(file.name()) && unfinished.contains(Path.of(file.name()));
    List<Blob> waiting = found.stream().filter(isUnfinished).toList();
    // A shard may have been finished since it was found.
    List<Blob> whole =
        found.stream()
            .filter(file -> !waiting.contains(file))
            .map(
                file ->
                    FileKinds.isShard(file.name())
                        ? new SourceResolver(context).stat(file.name())
                        : file.growing())
            .toList();
    List<Blob> files = context.disk().locked(() -> inTheirOrder(whole));
    if (files.isEmpty()) {
      throw new NoSamplesException(
          Printable.of(
              "%s has no shard that is written to its end. Start once one is".formatted(source)));
    }
    SourceVersion version =
        served -> {
          UnfinishedFiles now = waiting.isEmpty() ? unfinished : new UnfinishedFiles();
          return same.isCurrent(served)
              && waiting.stream().allMatch(file -> now.contains(Path.of(file.name())));
        };
    String prefix = source + "/";
    ListedSource listed =
        SourceResolver.isFolder(source)
            ? new FolderShards(context)
                .list(new ListedFolder(prefix, prefix, files, context), prefix, version)
            : new SourceResolver(context).list(files, version);
    return new ListedSource(listed.catalog(), version);
  }

  private List<Blob> find() {
    if (SourceResolver.isFolder(source)) {
      String prefix = source + "/";
      return FolderShards.of(
          new ListedFolder(
              prefix, prefix, context.storage().list(prefix, Integer.MAX_VALUE), context));
    }
    return new SourceResolver(context).filesOf(source);
  }

  /** All servers of a source append to one order, so that they give a sample the same number. */
  private List<Blob> inTheirOrder(List<Blob> files) {
    List<String> known =
        context
            .disk()
            .listing(ORDER, "1")
            .map(bytes -> ColumnTable.of(bytes).texts("names"))
            .orElse(List.of());
    Map<String, Blob> byName = new LinkedHashMap<>();
    files.forEach(file -> byName.put(file.name(), file));
    List<String> all = Stream.concat(known.stream(), byName.keySet().stream()).distinct().toList();
    if (all.size() > known.size()) {
      context.disk().saveListing(ORDER, "1", new ColumnTable().with("names", all).toBytes());
    }
    return all.stream().flatMap(name -> Stream.ofNullable(byName.get(name))).toList();
  }
}
