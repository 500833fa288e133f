package io.batchbus.pipeline.source.tar;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.ColumnTable;
import io.batchbus.pipeline.source.catalog.Examples;
import io.batchbus.pipeline.source.catalog.ListedSource;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.NoSamplesException;
import io.batchbus.pipeline.source.catalog.SourceFormat;
import io.batchbus.pipeline.source.catalog.SourceVersion;
import io.batchbus.pipeline.source.keyed.KeyedCatalog;
import io.batchbus.pipeline.source.keyed.KeyedFiles;
import io.batchbus.pipeline.source.paired.YoloTexts;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.stream.Stream;

/** Lists tar files: WebDataset shards, or archives of class folders. */
public final class TarFormat implements SourceFormat {
  @Override
  public boolean isShard(String name) {
    return Stream.of(".tar", ".tar.gz", ".tgz").anyMatch(name.toLowerCase(Locale.ROOT)::endsWith);
  }

  @Override
  public Optional<ListedSource> listFiles(
      List<Blob> files, String head, SourceVersion version, ListingContext context) {
    return head.startsWith("ustar", 257) || isShard(Blob.shown(files.getFirst().name()))
        ? Optional.of(new ListedSource(list(files, context), version))
        : Optional.empty();
  }

  private static Catalog list(List<Blob> files, ListingContext context) {
    List<ColumnTable> indexes =
        context.indexesOf(
            files,
            "tar",
            TarIndex::isComplete,
            (file, raw) -> TarIndex.of(file, context.storage(), raw));
    List<KeyedFiles> parts = new ArrayList<>();
    List<String> damage = new ArrayList<>();
    for (int number = 0; number < files.size(); number++) {
      KeyedFiles part = new KeyedFiles(files.get(number), indexes.get(number));
      String cause = indexes.get(number).texts("damage").getFirst();
      if (!cause.isEmpty()) {
        damage.add(
            "%s is damaged after %s (%s). Copy or pack it again"
                .formatted(
                    files.get(number), Units.count(part.size(), "sample"), Printable.of(cause)));
      }
      parts.add(part);
    }
    if (!damage.isEmpty() && (context.failsOnError() || isEmpty(parts))) {
      throw new BatchbusException(damage.getFirst());
    }
    damage.forEach(context.report()::damage);
    List<String> links =
        indexes.stream()
            .filter(index -> index.columns().containsKey(TarIndex.BROKEN_LINKS))
            .flatMap(index -> index.texts(TarIndex.BROKEN_LINKS).stream())
            .toList();
    if (!links.isEmpty()) {
      context
          .report()
          .leaveOut(
              Examples.of(links, "link") + " to files outside the shard",
              "Pack it with tar --dereference");
    }
    String root = Blob.shown(files.getFirst().name()) + "/" + context.archiveFolder();
    parts = under(context.archiveFolder(), parts);
    if (isEmpty(parts)) {
      throw new NoSamplesException(
          Printable.of(root.replaceFirst("/$", ""))
              + (context.archiveFolder().isEmpty()
                  ? " holds no samples. Its members must have names like 0001.jpg and 0001.cls"
                  : " does not exist. Check the folder's name in the archive"));
    }
    context.report().layout(Units.count(files.size(), "tar shard"));
    TarFolders.Labelled found =
        new TarFolders(root, context).label(KeyedCatalog.withMedia(parts, context));
    List<TarShard> shards = new ArrayList<>();
    for (int number = 0; number < files.size(); number++) {
      if (found.parts().get(number).size() > 0) {
        shards.add(
            new TarShard(
                number, files.get(number), found.parts().get(number), indexes.get(number)));
      }
    }
    if (YoloTexts.areWanted(context)
        && !context.isForLabels()
        && YoloTexts.areBoxes(
            shards.stream()
                .limit(1)
                .flatMap(shard -> shard.firstText(context.storage()).stream()))) {
      throw new BatchbusException(
          "%s has YOLO labels in its .txt files, which are not read from tar files. Unpack it, or pack it as a zip archive. To serve them as text, pass --layout sidecars"
              .formatted(shards.getFirst().blob));
    }
    return TarCatalog.of(shards, found.labels(), context);
  }

  private static boolean isEmpty(List<KeyedFiles> parts) {
    return parts.stream().allMatch(part -> part.size() == 0);
  }

  private static List<KeyedFiles> under(String folder, List<KeyedFiles> parts) {
    return folder.isEmpty() ? parts : TarFolders.select(parts, path -> path.startsWith(folder));
  }
}
