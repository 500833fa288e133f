package io.batchbus.pipeline.source.table;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonStreamContext;
import com.fasterxml.jackson.core.JsonToken;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** The strings in a JSON document, by the keys that lead to them. Arrays add no key. */
public record JsonTexts(Map<List<String>, List<String>> byKeys) {
  public static final JsonTexts NONE = new JsonTexts(Map.of());

  public static JsonTexts parse(String json) throws IOException {
    Map<List<String>, List<String>> found = new HashMap<>();
    try (JsonParser parser = new JsonFactory().createParser(json)) {
      for (JsonToken token; (token = parser.nextToken()) != null; ) {
        if (token == JsonToken.VALUE_STRING) {
          found.computeIfAbsent(keysOf(parser), _ -> new ArrayList<>()).add(parser.getText());
        }
      }
    }
    return new JsonTexts(found);
  }

  private static List<String> keysOf(JsonParser parser) {
    List<String> keys = new ArrayList<>();
    for (JsonStreamContext place = parser.getParsingContext();
        place != null;
        place = place.getParent()) {
      if (place.hasCurrentName()) {
        keys.addFirst(place.getCurrentName());
      }
    }
    return keys;
  }

  public List<String> at(String... keys) {
    return byKeys.getOrDefault(List.of(keys), List.of());
  }

  /** Returns the part of the document that is under that key. */
  public JsonTexts under(String key) {
    Map<List<String>, List<String>> part = new HashMap<>();
    byKeys.forEach(
        (keys, texts) -> {
          if (keys.indexOf(key) == 0) {
            part.put(keys.subList(1, keys.size()), texts);
          }
        });
    return new JsonTexts(part);
  }
}
