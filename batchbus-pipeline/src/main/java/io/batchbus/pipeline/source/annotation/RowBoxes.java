package io.batchbus.pipeline.source.annotation;

import io.batchbus.pipeline.source.catalog.Box;
import io.batchbus.pipeline.source.catalog.BoxFormat;
import io.batchbus.pipeline.source.catalog.Examples;
import io.batchbus.pipeline.source.catalog.Labels;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.StoredBoxes;
import io.batchbus.pipeline.source.catalog.Table;
import io.batchbus.source.BadSampleException;
import io.batchbus.text.Units;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Function;
import java.util.function.IntFunction;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Finds the boxes in one sample's values: as lists side by side, or under a key such as {@code
 * objects}, which holds such lists or an object for each box.
 *
 * @param names those of the classes, as the source numbers them. Without them, the labels must be
 *     numbers
 * @param labels the label that each of the names is served with
 */
record RowBoxes(
    BoxFormat format,
    List<String> boxKeys,
    List<String> labelKeys,
    List<String> names,
    List<Integer> labels) {
  static final List<String> CONTAINERS = List.of("objects", "annotations");
  static final List<String> CROWD_KEYS = List.of("iscrowd", "is_crowd");
  private static final List<String> LABEL_KEYS =
      List.of(
          "labels",
          "label",
          "categories",
          "category",
          "category_ids",
          "category_id",
          "classes",
          "class",
          "class_ids",
          "class_id",
          "class_labels",
          "cls",
          "class_name",
          "category_name");

  static RowBoxes of(ListingContext context, List<String> declaredNames) {
    List<String> names =
        declaredNames.isEmpty() ? context.boxClasses().orElse(declaredNames) : declaredNames;
    return new RowBoxes(
        context.annotations().boxFormat().orElseThrow(),
        context.annotations().boxColumn().map(name -> List.of(keyOf(name))).orElse(Box.COLUMNS),
        context
            .labelColumn()
            .map(name -> name.equals(Table.NO_LABELS) ? List.<String>of() : List.of(keyOf(name)))
            .orElse(LABEL_KEYS),
        names,
        context.boxLabelsOf(names, "the table"));
  }

  /** Returns the key of a column, which may be a struct's member such as {@code objects.bbox}. */
  static String keyOf(String column) {
    return column.substring(column.lastIndexOf('.') + 1).toLowerCase(Locale.ROOT);
  }

  /** Returns whether the row has one box that is in no list of boxes. */
  boolean hasBareBox(Map<?, ?> row) {
    return first(row, boxKeys) instanceof List<?> list
        && !list.isEmpty()
        && !(list.getFirst() instanceof List);
  }

  /** Returns a row's objects, each with the keys of its box, label and crowd flag. */
  List<?> objectsOf(Map<?, ?> row, String where) throws BadSampleException {
    if (hasBareBox(row)) {
      return List.of(row);
    }
    return switch (Optional.ofNullable(first(row, boxKeys)).orElse(first(row, CONTAINERS))) {
      case null -> List.of();
      case Map<?, ?> inner when boxKeys.stream().anyMatch(inner::containsKey) -> {
        Map<@Nullable Object, @Nullable Object> both = new HashMap<>(inner);
        if (labelKeys.stream().noneMatch(inner::containsKey)) {
          labelKeys.stream().filter(row::containsKey).forEach(key -> both.put(key, row.get(key)));
        }
        yield objectsOf(both, where);
      }
      case List<?> items when items.stream().allMatch(Map.class::isInstance) -> items;
      case List<?> boxes -> zip(row, boxes, where);
      case Object other ->
          throw new BadSampleException(
              "%s has no list of boxes under \"%s\", but %.60s"
                  .formatted(where, boxKeys.getFirst(), other));
    };
  }

  private List<Map<String, @Nullable Object>> zip(Map<?, ?> row, List<?> boxes, String where)
      throws BadSampleException {
    List<Map<String, @Nullable Object>> objects = new ArrayList<>();
    for (Object box : boxes) {
      objects.add(
          new HashMap<>(
              Collections.<String, @Nullable Object>singletonMap(boxKeys.getFirst(), box)));
    }
    for (List<String> keys : List.of(labelKeys, CROWD_KEYS)) {
      if (keys.stream().anyMatch(row::containsKey)) {
        // Without a list, one value stands for all boxes.
        List<?> values =
            keys.stream()
                .map(row::get)
                .filter(List.class::isInstance)
                .<List<?>>map(list -> (List<?>) list)
                .findFirst()
                .orElseGet(() -> Collections.nCopies(boxes.size(), first(row, keys)));
        if (values.size() != boxes.size()) {
          throw new BadSampleException(
              "%s has %s, and %d %s"
                  .formatted(
                      where, Units.count(boxes.size(), "box"), values.size(), keys.getFirst()));
        }
        IntStream.range(0, boxes.size())
            .forEach(n -> objects.get(n).put(keys.getFirst(), values.get(n)));
      }
    }
    return objects;
  }

  StoredBoxes read(Map<?, ?> row, String where) throws BadSampleException {
    IntFunction<String> entry = number -> "box %d of %s".formatted(number + 1, where);
    List<Box> boxes = new ArrayList<>();
    for (Object each : objectsOf(row, where)) {
      Map<?, ?> object = (Map<?, ?>) each;
      Supplier<String> name = () -> entry.apply(boxes.size());
      boolean isCrowd = JsonValues.whole(first(object, CROWD_KEYS)).orElse(0) != 0;
      boxes.add(format.read(first(object, boxKeys), labelOf(object, name), isCrowd, name));
    }
    // Beside a bare box, these may be the box's own.
    Function<String, Long> side =
        key -> hasBareBox(row) ? 0 : JsonValues.whole(row.get(key)).orElse(0);
    return new StoredBoxes(
        boxes, format.isNormalized(), side.apply("width"), side.apply("height"), entry);
  }

  private long labelOf(Map<?, ?> object, Supplier<String> where) throws BadSampleException {
    if (labelKeys.stream().noneMatch(object::containsKey)) {
      if (!labelKeys.isEmpty()) {
        throw new BadSampleException(
            "%s has no \"%s\". Name the key of its class with --label-column, or if there is only one class pass --label-column none"
                .formatted(where.get(), labelKeys.getFirst()));
      }
      return 1;
    }
    Object label = first(object, labelKeys);
    long place = label instanceof String name ? names.indexOf(Labels.normalize(name)) : -1;
    place = place < 0 ? JsonValues.whole(label).orElse(-1) : place;
    if (place < 0
        || (!names.isEmpty() && (place >= names.size() || labels.get((int) place) == 0))) {
      throw new BadSampleException(
          "%s has the label %s, which %s"
              .formatted(
                  where.get(),
                  label,
                  names.isEmpty()
                      ? "is no number from 0 up. List the names of the classes with --classes"
                      : "is none of the " + Examples.of(names, "class")));
    }
    return names.isEmpty() ? place + 1 : labels.get((int) place);
  }

  private static @Nullable Object first(Map<?, ?> values, List<String> keys) {
    return keys.stream().map(values::get).filter(Objects::nonNull).findFirst().orElse(null);
  }
}
