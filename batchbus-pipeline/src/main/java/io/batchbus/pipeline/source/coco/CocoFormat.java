package io.batchbus.pipeline.source.coco;

import io.batchbus.pipeline.source.annotation.AnnotatedFiles;
import io.batchbus.pipeline.source.annotation.JsonValues;
import io.batchbus.pipeline.source.catalog.Annotations;
import io.batchbus.pipeline.source.catalog.Box;
import io.batchbus.pipeline.source.catalog.BoxFormat;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.Column;
import io.batchbus.pipeline.source.catalog.ComputedList;
import io.batchbus.pipeline.source.catalog.FileCatalog;
import io.batchbus.pipeline.source.catalog.ListedSource;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.PathResolver;
import io.batchbus.pipeline.source.catalog.SourceField;
import io.batchbus.pipeline.source.catalog.SourceFormat;
import io.batchbus.pipeline.source.catalog.SourceReport;
import io.batchbus.pipeline.source.catalog.SourceVersion;
import io.batchbus.pipeline.source.catalog.StoredBoxes;
import io.batchbus.pipeline.source.layout.Splits;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.FileNames;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.SampleRandom;
import io.batchbus.source.StoredSample;
import io.batchbus.text.Units;
import java.io.File;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.function.IntFunction;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Recognises a COCO file by its keys, and lists its images in their order there. */
public final class CocoFormat implements SourceFormat {
  private static final BoxFormat XYWH = new BoxFormat(BoxFormat.Numbers.XYWH, false);

  @Override
  public Optional<ListedSource> listFiles(
      List<Blob> files, String head, SourceVersion version, ListingContext context) {
    if (!head.replace("\0", "").matches("(?s)[\\s\\x80-\\xff]*\\{.*")) {
      return Optional.empty();
    }
    return CocoFile.read(files.getFirst(), context.storage())
        .map(
            coco -> {
              if (files.size() > 1) {
                throw coco.error(
                    "is one of several COCO files, whose ids may clash. Name one, or merge them");
              }
              return new ListedSource(list(coco, context), version);
            });
  }

  private static Catalog list(CocoFile coco, ListingContext context) {
    context.annotations().requireFormat(XYWH, "COCO");
    if (coco.boxCount == 0 && !coco.entries.isEmpty()) {
      throw coco.error(
          "has no bbox%s. Only boxes are read: instance masks, keypoints, panoptic segments and captions are not supported"
              .formatted(
                  coco.skipped.isEmpty() ? "" : ", but " + String.join(" and ", coco.skipped)));
    }
    List<Object> ids = coco.images.stream().map(image -> CocoFile.idOf(image.get("id"))).toList();
    Set<Object> known = new HashSet<>();
    ids.stream()
        .filter(id -> !known.add(id))
        .findFirst()
        .ifPresent(
            id -> {
              throw coco.error("has two images with the id %s. Give each its own".formatted(id));
            });
    SourceReport report = context.report();
    report.layout("a COCO file");
    coco.skipped.forEach(
        kind -> report.ignore("each annotation's " + kind + ", which is not supported"));
    List<CocoFile.Entry> orphans =
        coco.entries.entrySet().stream()
            .filter(each -> !known.contains(each.getKey()))
            .flatMap(each -> each.getValue().stream())
            .toList();
    if (!orphans.isEmpty()) {
      if (coco.entries.keySet().stream().noneMatch(known::contains)) {
        throw coco.error(
            "has no annotation whose image_id is the id of one of its images. Export it again");
      }
      report.leaveOut(
          "%s whose image is not listed (%s is the first)"
              .formatted(Units.count(orphans.size(), "annotation"), coco.where(orphans.getFirst())),
          "");
    }
    Column idColumn =
        ids.stream().allMatch(Long.class::isInstance)
            ? new Column.Longs(ids.stream().mapToLong(Long.class::cast).toArray())
            : new Column.Texts(
                new ComputedList<@Nullable String>(
                    ids.size(), n -> String.valueOf(coco.images.get(n).get("id"))));
    List<String> paths = coco.images.stream().map(CocoFormat::pathOf).toList();
    FileCatalog pictures =
        FileCatalog.of(
            context.storage(),
            context.isForLabels() ? paths : locate(coco, paths, context),
            Optional.empty(),
            Optional.empty(),
            List.of(
                SourceField.of(Annotations.IMAGE_ID, idColumn),
                SourceField.of(
                    "path",
                    new Column.Texts(
                        new ComputedList<@Nullable String>(paths.size(), paths::get)))),
            Optional.empty(),
            0);
    CocoCategories categories = CocoCategories.of(coco, context);
    Boxes boxes = new Boxes(coco, ids, categories.labels());
    return new AnnotatedFiles(
        pictures,
        Optional.empty(),
        Annotations.ofBoxes(boxes, categories.names(), boxes.checksum()));
  }

  /** LVIS has only a URL, which ends in COCO's folder and file. */
  private static String pathOf(Map<?, ?> image) {
    return image.get("file_name") instanceof String name
        ? name
        : image.get("coco_url") instanceof String url
            ? url.replaceFirst(".*/(?=[^/]+/[^/]+$)", "")
            : "";
  }

  private static List<String> locate(CocoFile coco, List<String> paths, ListingContext context) {
    IntFunction<String> where = n -> "image %d of %s".formatted(n + 1, coco.file);
    List<String> bases =
        PathResolver.givenBase(context)
            .map(List::of)
            .orElseGet(() -> usualFolders(coco.file.name()));
    String base =
        bases.stream()
            .filter(
                each ->
                    new PathResolver(each, where)
                        .anyExists(new PathResolver(each, where).resolve(paths)))
            .findFirst()
            .orElse(bases.getLast());
    context.report().media("the files in " + base);
    return new PathResolver(base, where).locate(paths);
  }

  /** Other datasets may lie beside the file's folder, so all in that comes first. */
  private static List<String> usualFolders(String file) {
    String home = FileNames.folderOf(file);
    if (Storage.isRemote(file)) {
      return List.of(home);
    }
    String above = home.replaceFirst("[^/]+/$", "");
    String stem = FileNames.stem(FileNames.nameOf(file).replaceFirst("\\.gz$", ""));
    return Stream.of(
            foldersOfSplit(stem, home),
            Stream.of(home, home + "images/", home + "data/"),
            foldersOfSplit(stem, above),
            Stream.of(above + "images/", above, home))
        .flatMap(folders -> folders)
        .toList();
  }

  /** These come before the folder itself, since splits may repeat the names of files. */
  private static Stream<String> foldersOfSplit(String stem, String folder) {
    return Stream.concat(
        Stream.of(stem, stem.replaceFirst(".*_", ""))
            .flatMap(split -> Stream.of(folder + split + "/", folder + "images/" + split + "/")),
        foldersOf(Splits.useOf(stem), folder).flatMap(each -> Stream.of(each, each + "images/")));
  }

  /** Returns the subfolders that are named after a split of that use. */
  private static Stream<String> foldersOf(Optional<Splits.Use> use, String folder) {
    return Stream.of(Objects.requireNonNullElse(new File(folder).list(), new String[0]))
        .filter(
            name ->
                use.isPresent()
                    && Splits.useOf(name).equals(use)
                    && new File(folder + name).isDirectory())
        .sorted()
        .map(name -> folder + name + "/");
  }

  private record Boxes(CocoFile coco, List<Object> ids, Map<Object, Long> labels)
      implements Annotations.BoxReader {
    private List<CocoFile.Entry> entriesOf(int sample) {
      return coco.entries.getOrDefault(ids.get(sample), List.of());
    }

    long checksum() {
      long sum = 0;
      for (int sample = 0; sample < ids.size(); sample++) {
        for (CocoFile.Entry entry : entriesOf(sample)) {
          sum =
              SampleRandom.hash(
                  sum,
                  Objects.hash(sample, entry.box(), labels.get(CocoFile.idOf(entry.category()))));
        }
      }
      return sum;
    }

    @Override
    public int maxCount() {
      return coco.entries.values().stream().mapToInt(List::size).max().orElse(1);
    }

    @Override
    public StoredBoxes read(int sample, StoredSample stored) throws BadSampleException {
      List<CocoFile.Entry> entries = entriesOf(sample);
      List<Box> boxes = new ArrayList<>();
      for (CocoFile.Entry entry : entries) {
        Long label = labels.get(CocoFile.idOf(entry.category()));
        if (label == null) {
          throw new BadSampleException(
              "%s has the category_id %s, which is no class among the categories"
                  .formatted(coco.where(entry), entry.category()));
        }
        boxes.add(XYWH.read(entry.box(), label, entry.isCrowd(), () -> coco.where(entry)));
      }
      Map<?, ?> image = coco.images.get(sample);
      return new StoredBoxes(
          boxes,
          false,
          JsonValues.whole(image.get("width")).orElse(0),
          JsonValues.whole(image.get("height")).orElse(0),
          n -> coco.where(entries.get(n)));
    }
  }
}
