package io.batchbus.pipeline.source.coco;

import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.core.JsonToken;
import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.annotation.JsonValues;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Decompression;
import io.batchbus.pipeline.storage.FileNames;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.text.Printable;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.Set;
import java.util.TreeSet;
import org.jspecify.annotations.Nullable;

/** The entries of one COCO file, without their outlines and keypoints. */
final class CocoFile {
  private static final Set<String> SKIPPED =
      Set.of("segmentation", "keypoints", "segments_info", "caption");

  /**
   * An annotation, by its place in the file from 1 on. Its values are checked when they are used.
   */
  record Entry(
      int number,
      @Nullable Object id,
      @Nullable Object box,
      @Nullable Object category,
      boolean isCrowd) {}

  final Blob file;
  final List<Map<?, ?>> images = new ArrayList<>();
  final List<Map<?, ?>> categories = new ArrayList<>();

  /** By {@link #idOf} their image. */
  final Map<Object, List<Entry>> entries = new LinkedHashMap<>();

  /** The kinds of annotation that it has beside boxes. */
  final Set<String> skipped = new TreeSet<>();

  int boxCount;
  private int count;

  private CocoFile(Blob file) {
    this.file = file;
  }

  /** Returns nothing if its first JSON object is not COCO's. */
  static Optional<CocoFile> read(Blob file, Storage storage) {
    CocoFile coco = new CocoFile(file);
    Set<String> keys = new HashSet<>();
    try (JsonParser parser = JsonValues.JSON.createParser(Decompression.open(storage, file))) {
      parser.nextToken();
      while (parser.nextToken() == JsonToken.FIELD_NAME) {
        String key = parser.currentName();
        keys.add(key);
        boolean isList = parser.nextToken() == JsonToken.START_ARRAY;
        if (isList && List.of("images", "categories", "annotations").contains(key)) {
          while (parser.nextToken() != JsonToken.END_ARRAY) {
            if (JsonValues.read(parser, SKIPPED) instanceof Map<?, ?> item) {
              coco.add(key, item);
            }
          }
        } else {
          parser.skipChildren();
        }
      }
    } catch (IOException e) {
      if (coco.images.isEmpty() && coco.count == 0) {
        return Optional.empty(); // As a manifest, it gets that format's message.
      }
      throw new BatchbusException(
          Printable.of(
              "%s is damaged or cut off. Export it again. %s"
                  .formatted(
                      file,
                      e instanceof JsonProcessingException json
                          ? "Line %d: %s"
                              .formatted(json.getLocation().getLineNr(), json.getOriginalMessage())
                          : e)),
          e);
    }
    return Optional.of(coco)
        .filter(
            _ ->
                !coco.images.isEmpty()
                    && (keys.contains("annotations") || keys.contains("categories")));
  }

  private void add(String list, Map<?, ?> item) {
    switch (list) {
      case "images" -> images.add(item);
      case "categories" -> categories.add(item);
      default -> {
        SKIPPED.stream().filter(item::containsKey).forEach(skipped::add);
        boxCount += item.get("bbox") instanceof List<?> box && !box.isEmpty() ? 1 : 0;
        boolean isCrowd = JsonValues.whole(item.get("iscrowd")).orElse(0) != 0;
        entries
            .computeIfAbsent(idOf(item.get("image_id")), _ -> new ArrayList<>())
            .add(
                new Entry(
                    ++count, item.get("id"), item.get("bbox"), item.get("category_id"), isCrowd));
      }
    }
  }

  /** Returns a Long, or else a String. */
  static Object idOf(@Nullable Object written) {
    OptionalLong number = JsonValues.whole(written);
    return number.isPresent() ? (Object) number.getAsLong() : String.valueOf(written);
  }

  String where(Entry entry) {
    return "annotation %d%s of %s"
        .formatted(
            entry.number(),
            entry.id() == null ? "" : " (id %s)".formatted(entry.id()),
            FileNames.nameOf(file.name()));
  }

  BatchbusException error(String why) {
    return new BatchbusException(Printable.of(file + " " + why));
  }
}
