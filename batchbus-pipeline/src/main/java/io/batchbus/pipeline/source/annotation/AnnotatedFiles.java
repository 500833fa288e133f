package io.batchbus.pipeline.source.annotation;

import io.batchbus.pipeline.source.catalog.Annotations;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.FileCatalog;
import io.batchbus.pipeline.source.catalog.Labels;
import io.batchbus.pipeline.source.catalog.SourceField;
import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.StoredSample;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalInt;

/**
 * Pictures that are a file each, with their annotations. A sample may have a second file, such as
 * its mask, which is read and cached with it.
 *
 * @param seconds has the second file of each sample; one with an empty name has none
 */
public record AnnotatedFiles(
    FileCatalog pictures, Optional<FileCatalog> seconds, Annotations annotations)
    implements Catalog.BySample {
  /** The part that holds the second file. */
  public static final String SECOND = "annotation";

  /** Makes one whose second files have those names, and those versions if a listing told. */
  public static AnnotatedFiles of(
      FileCatalog pictures,
      List<String> names,
      Optional<List<String>> versions,
      Annotations annotations) {
    FileCatalog seconds =
        FileCatalog.of(
            pictures.storage(), names, versions, Optional.empty(), List.of(), Optional.empty(), 0);
    return new AnnotatedFiles(pictures, Optional.of(seconds), annotations);
  }

  /**
   * Returns a table's files with its annotations, if it has any. It may name a file for each mask.
   */
  public static Catalog ofTable(
      FileCatalog pictures, Optional<List<String>> masks, Annotations annotations) {
    if (masks.isPresent()) {
      return of(pictures, masks.get(), Optional.empty(), annotations);
    }
    return annotations.arePresent()
        ? new AnnotatedFiles(pictures, Optional.empty(), annotations)
        : pictures;
  }

  private Optional<FileCatalog> secondOf(int sample) {
    return seconds.filter(files -> !files.names().get(sample).isEmpty());
  }

  @Override
  public StoredSample read(int sample, ReadBuffer buffer) throws BadSampleException {
    if (secondOf(sample).isEmpty()) {
      return pictures.read(sample, buffer);
    }
    FileCatalog files = seconds.orElseThrow();
    Optional<String> before = pictures.version(sample);
    StoredSample picture = pictures.read(sample, buffer);
    try {
      Optional<String> secondBefore = files.version(sample);
      StoredSample second = files.read(sample, ReadBuffer.HEAP);
      return new StoredSample(
          Map.of(FILE, pictures.mediaOf(picture), SECOND, files.mediaOf(second)),
          join(picture.versionOr(before), sample, second.versionOr(secondBefore)));
    } catch (BadSampleException e) {
      throw explain(sample, e);
    }
  }

  private BadSampleException explain(int sample, BadSampleException cause) {
    return new BadSampleException(
        "its annotation %s: %s"
            .formatted(seconds.orElseThrow().describe(sample), cause.getMessage()),
        cause);
  }

  private String join(String picture, int sample, String second) {
    return picture + " " + seconds.orElseThrow().key(sample) + " " + second;
  }

  @Override
  public Optional<String> version(int sample) throws BadSampleException {
    Optional<String> own = pictures.version(sample);
    if (secondOf(sample).isEmpty()) {
      return own;
    }
    try {
      return seconds
          .orElseThrow()
          .version(sample)
          .flatMap(second -> own.map(picture -> join(picture, sample, second)));
    } catch (BadSampleException e) {
      throw explain(sample, e);
    }
  }

  @Override
  public String askForVersion(int sample) throws BadSampleException {
    String own = pictures.askForVersion(sample);
    return secondOf(sample).isEmpty()
        ? own
        : join(own, sample, seconds.orElseThrow().askForVersion(sample));
  }

  @Override
  public int size() {
    return pictures.size();
  }

  @Override
  public String identity() {
    return pictures.identity();
  }

  @Override
  public long details() {
    return pictures.details();
  }

  @Override
  public Optional<Labels> labels() {
    return pictures.labels();
  }

  @Override
  public OptionalInt maxPathBytes() {
    return pictures.maxPathBytes();
  }

  @Override
  public String path(int sample) {
    return pictures.path(sample);
  }

  @Override
  public List<SourceField> sourceFields() {
    return pictures.sourceFields();
  }

  @Override
  public boolean isRemote() {
    return pictures.isRemote() || seconds.filter(FileCatalog::isRemote).isPresent();
  }

  @Override
  public String describe(int sample) {
    return pictures.describe(sample);
  }

  @Override
  public String key(int sample) {
    return pictures.key(sample);
  }
}
