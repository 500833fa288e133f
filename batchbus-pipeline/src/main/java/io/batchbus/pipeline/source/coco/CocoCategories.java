package io.batchbus.pipeline.source.coco;

import io.batchbus.pipeline.source.catalog.BoxClasses;
import io.batchbus.pipeline.source.catalog.Labels;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.text.Units;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;

/**
 * The labels of a COCO file's categories.
 *
 * @param labels by the categories' ids
 * @param names from the label 1 on, with torchvision's word for a gap
 */
record CocoCategories(Map<Object, Long> labels, List<String> names) {
  private static final int MAX_ID = 100_000;

  static CocoCategories of(CocoFile coco, ListingContext context) {
    Map<Object, String> byId = new LinkedHashMap<>();
    for (Map<?, ?> category : coco.categories) {
      Object id = CocoFile.idOf(category.get("id"));
      String name =
          Labels.normalize(String.valueOf(Objects.requireNonNullElse(category.get("name"), id)));
      if (byId.put(id, name) != null) {
        throw coco.error("has two categories with the id %s. Give each its own".formatted(id));
      }
    }
    if (byId.isEmpty()) {
      throw coco.error("has no categories. List them, as in {\"id\": 1, \"name\": \"cat\"}");
    }
    // The id 0 is no class if it is the background, or as in Roboflow's files the others' parent.
    String first = byId.getOrDefault(0L, "");
    if (first.matches("(?i)_*background_*")
        || coco.categories.stream()
            .anyMatch(
                each ->
                    !CocoFile.idOf(each.get("id")).equals(0L)
                        && !first.isEmpty()
                        && first.equals(each.get("supercategory")))) {
      byId.remove(0L);
    }
    return context.boxClasses().isPresent()
        ? byName(coco, byId, context.boxClasses().get(), context)
        : byId(coco, byId, context);
  }

  private static CocoCategories byName(
      CocoFile coco, Map<Object, String> byId, List<String> names, ListingContext context) {
    Iterator<Integer> places =
        context.boxLabelsOf(List.copyOf(byId.values()), coco.file.toString()).iterator();
    Map<Object, Long> labels = new HashMap<>();
    byId.keySet().forEach(id -> labels.put(id, (long) places.next()));
    labels.values().removeIf(label -> label == 0);
    context.report().labels("boxes, each with its name's place among the classes + 1");
    return new CocoCategories(labels, names);
  }

  private static CocoCategories byId(
      CocoFile coco, Map<Object, String> byId, ListingContext context) {
    long shift = byId.containsKey(0L) ? 1 : 0;
    Map<Object, Long> labels = new HashMap<>();
    List<String> names = new ArrayList<>();
    byId.forEach(
        (id, name) -> {
          if (!(id instanceof Long number) || number < 0 || number > MAX_ID) {
            throw coco.error(
                "has a category with the id %s, and a label is from 0 to %s. List the names with --classes to number them anew"
                    .formatted(id, Units.count(MAX_ID)));
          }
          labels.put(id, number + shift);
          names.addAll(
              Collections.nCopies(
                  (int) Math.max(0, number + shift - names.size()), BoxClasses.GAP));
          names.set((int) (number + shift) - 1, name);
        });
    Optional<String> warning =
        Optional.of(
                "%s numbers its categories from 0, which is the background to a detector. So each label is its category's id + 1"
                    .formatted(coco.file))
            .filter(_ -> shift > 0);
    context
        .report()
        .labels("boxes, each with its category's id" + (shift == 0 ? "" : " + 1"), warning);
    return new CocoCategories(labels, names);
  }
}
