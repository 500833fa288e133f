package io.batchbus.pipeline.source.manifest;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.core.json.JsonReadFeature;
import java.io.IOException;
import java.io.Reader;
import java.io.StringWriter;
import java.util.LinkedHashMap;
import java.util.Map;

/** Reads JSON objects, one after another or in one list. A nested value becomes its JSON text. */
final class JsonLinesReader {
  /** Python writes NaN, and people write comments. */
  private static final JsonFactory JSON =
      JsonFactory.builder()
          .enable(JsonReadFeature.ALLOW_NON_NUMERIC_NUMBERS)
          .enable(JsonReadFeature.ALLOW_JAVA_COMMENTS)
          .enable(JsonReadFeature.ALLOW_YAML_COMMENTS)
          .build();

  private JsonLinesReader() {}

  static ManifestCells read(Reader text, ManifestCells rows) throws IOException {
    try (JsonParser parser = JSON.createParser(text)) {
      try {
        for (JsonToken token; (token = parser.nextToken()) != null; ) {
          long line = parser.currentTokenLocation().getLineNr();
          if (token == JsonToken.START_OBJECT) {
            rows.add(line, cells(parser, rows));
          } else if (token != JsonToken.START_ARRAY && token != JsonToken.END_ARRAY) {
            throw rows.error(
                line, "is not an object. Write each row as in {\"path\": \"a.jpg\", \"label\": 0}");
          }
        }
      } catch (JsonProcessingException e) {
        throw rows.error(
            parser.currentLocation().getLineNr(), "is not JSON: " + e.getOriginalMessage());
      }
    }
    return rows;
  }

  private static Map<String, String> cells(JsonParser parser, ManifestCells rows)
      throws IOException {
    Map<String, String> cells = new LinkedHashMap<>();
    while (parser.nextToken() == JsonToken.FIELD_NAME) {
      String name = ManifestCells.nameOf(parser.currentName());
      JsonToken token = parser.nextToken();
      if (token != JsonToken.VALUE_NULL
          && cells.put(name, token.isStructStart() ? nested(parser) : parser.getText()) != null) {
        throw rows.error(
            parser.currentLocation().getLineNr(),
            "has the key \"%s\" twice. Remove one".formatted(name));
      }
      if (token.isStructStart() || token == JsonToken.VALUE_STRING) {
        rows.quoted.add(name);
      }
      if (token == JsonToken.START_ARRAY) {
        rows.lists.add(name);
      }
    }
    return cells;
  }

  private static String nested(JsonParser parser) throws IOException {
    StringWriter text = new StringWriter();
    try (JsonGenerator out = JSON.createGenerator(text)) {
      out.copyCurrentStructure(parser);
    }
    return text.toString();
  }
}
