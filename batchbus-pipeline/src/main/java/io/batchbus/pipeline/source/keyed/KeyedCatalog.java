package io.batchbus.pipeline.source.keyed;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.annotation.JsonBoxes;
import io.batchbus.pipeline.source.catalog.Annotations;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.Column;
import io.batchbus.pipeline.source.catalog.ContentChecksums;
import io.batchbus.pipeline.source.catalog.Examples;
import io.batchbus.pipeline.source.catalog.Labels;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.SourceField;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Field;
import io.batchbus.source.Pieces;
import io.batchbus.source.StoredSample;
import io.batchbus.text.Printable;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.function.IntPredicate;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/** What keyed files mean: which is decoded, which is the label, and which are fields. */
public abstract class KeyedCatalog implements Catalog {
  private final List<KeyedFiles> parts;
  private final int[] starts;
  private final Optional<Labels> labels;
  private final List<String> mediaFields;
  private final Annotations annotations;
  private final List<SourceField> sourceFields = new ArrayList<>();

  /**
   * Takes parts that each have a sample.
   *
   * @param folderLabels take the place of any {@code .cls} files
   */
  protected KeyedCatalog(
      List<KeyedFiles> parts, Optional<Labels> folderLabels, ListingContext context) {
    boolean hasBoxes = context.annotations().boxFormat().isPresent();
    if (context.labelColumn().isPresent() && !hasBoxes) {
      throw new BatchbusException(
          "the labels of such samples are their .cls files or their folders. Leave --label-column out");
    }
    this.parts = parts;
    starts = new int[parts.size() + 1];
    Map<String, Long> longest = new LinkedHashMap<>();
    for (int number = 0; number < parts.size(); number++) {
      KeyedFiles part = parts.get(number);
      starts[number + 1] = Math.addExact(starts[number], part.size());
      for (String field : part.fields()) {
        longest.merge(field, LongStream.of(part.sizes(field)).max().orElse(0), Math::max);
      }
    }
    mediaFields = mediaFields(parts, context);
    if (!mediaFields.isEmpty()) {
      context.report().media("the ." + String.join(" and .", mediaFields) + " files");
    }
    longest.keySet().removeAll(mediaFields);
    if (folderLabels.isEmpty() && longest.remove(KeyedFiles.LABEL) != null) {
      Column names = Column.concat(parts.stream().map(KeyedFiles::labels).toList());
      labels = Optional.of(Labels.of(names, context.classes(), this::describe));
      context.report().labels("the .cls files");
    } else {
      labels = folderLabels;
    }
    Optional<String> masks =
        context
            .annotations()
            .masksAmong(
                longest.keySet().stream()
                    .filter(field -> context.mediaType().isFile("." + field))
                    .filter(
                        field -> context.annotations().maskColumn().isPresent() || mostHave(field))
                    .toList(),
                labels
                    .filter(all -> folderLabels.isEmpty() || !all.classes().isEmpty())
                    .isPresent());
    masks.ifPresent(longest::remove);
    Long json = hasBoxes ? longest.get(JsonBoxes.PART) : null;
    annotations = (json == null ? Annotations.NONE : JsonBoxes.of(json, context)).withMasks(masks);
    annotations.describe(masks.map("the .%s files"::formatted).orElse(""), context.report());
    longest.forEach(
        (field, bytes) -> {
          Field.Form form = KeyedFiles.isText("." + field) ? Field.Form.TEXT : Field.Form.BYTES;
          sourceFields.add(SourceField.part(field, form, bytes));
        });
    List<@Nullable String> keys = new ArrayList<>();
    parts.forEach(part -> keys.addAll(part.keys()));
    sourceFields.add(SourceField.of("__key__", new Column.Texts(keys)));
  }

  private boolean mostHave(String field) {
    long count =
        parts.stream()
            .mapToLong(
                part -> IntStream.range(0, part.size()).filter(n -> part.has(n, field)).count())
            .sum();
    return 2 * count > starts[parts.size()];
  }

  /** Returns the parts without the keys that have no file to decode, and reports those. */
  public static List<KeyedFiles> withMedia(List<KeyedFiles> parts, ListingContext context) {
    List<String> media = mediaFields(parts, context);
    if (media.isEmpty()) {
      return parts;
    }
    List<String> leftOut = new ArrayList<>();
    List<KeyedFiles> kept = new ArrayList<>();
    for (KeyedFiles part : parts) {
      IntPredicate hasMedia = sample -> media.stream().anyMatch(field -> part.has(sample, field));
      IntStream.range(0, part.size())
          .filter(hasMedia.negate())
          .forEach(sample -> leftOut.add(part.keys().get(sample)));
      kept.add(part.select(hasMedia));
    }
    if (!leftOut.isEmpty()) {
      context
          .report()
          .leaveOut(Examples.of(leftOut, "key") + " without a ." + String.join(" or .", media), "");
    }
    return kept;
  }

  /** Returns the fields that the recipe decodes. A sample has one of them. */
  public static List<String> mediaFields(List<KeyedFiles> parts, ListingContext context) {
    List<String> fields =
        parts.stream().flatMap(part -> part.fields().stream()).distinct().toList();
    List<String> files =
        fields.stream().filter(field -> context.mediaType().isFile("." + field)).toList();
    List<String> plain =
        files.stream()
            .filter(
                field ->
                    !field.contains(".")
                        && context
                            .annotations()
                            .chosenMasks()
                            .filter(field::equalsIgnoreCase)
                            .isEmpty())
            .sorted()
            .toList();
    List<String> chosen =
        context
            .mediaColumn()
            .map(name -> List.of(name.toLowerCase(Locale.ROOT)))
            .orElse(plain.isEmpty() ? files : plain);
    if (!fields.containsAll(chosen) || (plain.isEmpty() && chosen.size() > 1)) {
      throw new BatchbusException(
          Printable.of(
              "the samples have the fields %s. Name the one to decode with --media-column"
                  .formatted(String.join(", ", fields))));
    }
    return chosen;
  }

  /** Returns the number of the part that holds a sample. */
  protected final int partOf(int sample) {
    return Pieces.runOf(starts, sample);
  }

  /** Returns a sample's number in its part. */
  protected final int within(int sample) {
    return sample - starts[partOf(sample)];
  }

  protected final String keyOf(int sample) {
    return parts.get(partOf(sample)).keys().get(within(sample));
  }

  @Override
  public int size() {
    return starts[parts.size()];
  }

  @Override
  public String identity() {
    return Catalog.identityOf(size(), this::keyOf);
  }

  /** Shards often number their keys, and then only the members' sizes tell two sets apart. */
  @Override
  public long details() {
    long sum = 0;
    for (KeyedFiles part : parts) {
      long[] bytes = new long[part.size()];
      for (String field : part.fields()) {
        long[] sizes = part.sizes(field);
        Arrays.setAll(bytes, sample -> bytes[sample] + Math.max(0, sizes[sample]));
      }
      sum = ContentChecksums.with(sum, new Column.Longs(bytes));
    }
    return sum;
  }

  @Override
  public Optional<Labels> labels() {
    return labels;
  }

  @Override
  public List<SourceField> sourceFields() {
    return sourceFields;
  }

  @Override
  public Annotations annotations() {
    return annotations;
  }

  @Override
  public boolean hasMedia() {
    return !mediaFields.isEmpty();
  }

  @Override
  public String mediaPart(StoredSample sample) throws BadSampleException {
    List<String> found = mediaFields.stream().filter(sample.parts()::containsKey).toList();
    if (found.size() > 1) {
      throw new BadSampleException(
          "it has both .%s and .%s. Name the one to decode with --media-column"
              .formatted(found.get(0), found.get(1)));
    }
    return found.getFirst();
  }

  @Override
  public final String describe(int sample) {
    return parts.get(partOf(sample)).describe(within(sample));
  }
}
