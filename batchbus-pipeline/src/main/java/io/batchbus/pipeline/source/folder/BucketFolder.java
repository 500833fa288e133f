package io.batchbus.pipeline.source.folder;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.Column;
import io.batchbus.pipeline.source.catalog.FileCatalog;
import io.batchbus.pipeline.source.catalog.Labels;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.text.Units;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/** The files under a prefix in a bucket, numbered and labelled as those of a folder are. */
final class BucketFolder {
  private BucketFolder() {}

  /** Takes what is under the prefix. It must have a sample. */
  static Catalog of(String prefix, List<Blob> files, ListingContext context) {
    List<Blob> classed =
        files.stream().filter(blob -> blob.name().indexOf('/', prefix.length()) >= 0).toList();
    if (!classed.isEmpty() && classed.size() < files.size()) {
      context.warn(
          "left out %s beside the class folders. Move them into one"
              .formatted(Units.count(files.size() - classed.size(), context.mediaType().noun())));
    }
    Comparator<String> byBytes =
        (a, b) -> Arrays.compareUnsigned(a.getBytes(UTF_8), b.getBytes(UTF_8));
    Function<Blob, String> className =
        blob -> blob.name().substring(prefix.length()).split("/", 2)[0];
    Function<Blob, String> folder = blob -> blob.name().substring(0, blob.name().lastIndexOf('/'));
    List<Blob> sorted = new ArrayList<>(classed.isEmpty() ? files : classed);
    sorted.sort(
        Comparator.comparing(className, byBytes)
            .thenComparing(folder, byBytes)
            .thenComparing(Blob::name, byBytes));
    Labels labels = new Labels(_ -> 0, List.of());
    if (!classed.isEmpty()) {
      List<String> names = sorted.stream().map(className).map(Labels::normalize).toList();
      List<String> classes = context.classes().orElseGet(() -> names.stream().distinct().toList());
      labels =
          Labels.of(
              new Column.Texts(new ArrayList<@Nullable String>(names)),
              Optional.of(classes),
              sample -> sorted.get(sample).name());
    }
    return FileCatalog.of(
        context.storage(),
        sorted.stream().map(Blob::name).toList(),
        Optional.of(sorted.stream().map(Blob::version).toList()),
        Optional.of(labels),
        List.of(),
        Optional.of(prefix),
        0);
  }
}
