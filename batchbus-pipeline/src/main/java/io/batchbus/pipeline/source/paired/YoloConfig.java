package io.batchbus.pipeline.source.paired;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.annotation.JsonValues;
import io.batchbus.pipeline.source.catalog.BoxClasses;
import io.batchbus.text.Printable;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.jspecify.annotations.Nullable;
import org.snakeyaml.engine.v2.api.Load;
import org.snakeyaml.engine.v2.api.LoadSettings;
import org.snakeyaml.engine.v2.exceptions.YamlEngineException;

/**
 * What a YOLO dataset's {@code data.yaml} says.
 *
 * @param names those of the classes, in the order of their numbers
 * @param splits the folders or lists of each split's images, as they were typed
 */
record YoloConfig(String file, List<String> names, Map<String, List<String>> splits) {
  static final YoloConfig NONE = new YoloConfig("", List.of(), Map.of());

  private static final int MAX_CLASSES = 100_000;

  static boolean mayBe(String name) {
    return name.matches("(?is).*\\.ya?ml");
  }

  /** Returns nothing for YAML that names no classes. */
  static Optional<YoloConfig> parse(String file, String text) {
    Object all;
    try {
      all =
          new Load(LoadSettings.builder().setAllowDuplicateKeys(true).build()).loadFromString(text);
    } catch (YamlEngineException e) {
      throw new BatchbusException(
          Printable.of(
              "%s is not valid YAML: %s. Mend it"
                  .formatted(file, String.valueOf(e.getMessage()).replaceAll("\\s+", " "))),
          e);
    }
    if (!(all instanceof Map<?, ?> config) || !config.containsKey("names")) {
      return Optional.empty();
    }
    if (config.containsKey("kpt_shape")) {
      throw new BatchbusException(
          Printable.of(
              file
                  + " is a dataset of keypoints, which are not supported. Export its boxes alone"));
    }
    Map<String, List<String>> splits = new LinkedHashMap<>();
    for (String split : List.of("train", "val", "valid", "validation", "test")) {
      Object given = config.get(split);
      if (given != null && !given.toString().isBlank()) {
        splits.put(
            split,
            (given instanceof List<?> several ? several : List.of(given))
                .stream().map(String::valueOf).toList());
      }
    }
    return Optional.of(new YoloConfig(file, namesOf(file, config.get("names")), splits));
  }

  private static List<String> namesOf(String file, @Nullable Object given) {
    if (given instanceof List<?> list) {
      return list.stream().map(String::valueOf).toList();
    }
    if (!(given instanceof Map<?, ?> map)) {
      return List.of(); // Darknet names a file here.
    }
    List<String> names = new ArrayList<>();
    map.forEach(
        (key, name) -> {
          long number = JsonValues.whole(key).orElse(-1);
          if (number < 0 || number > MAX_CLASSES) {
            throw new BatchbusException(
                Printable.of(
                    "%s has the class %s. Write its names as in 0: person".formatted(file, key)));
          }
          names.addAll(
              Collections.nCopies((int) Math.max(0, number + 1 - names.size()), BoxClasses.GAP));
          names.set((int) number, String.valueOf(name));
        });
    return names;
  }
}
