package io.batchbus.pipeline.spec;

import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.core.exc.StreamConstraintsException;
import io.batchbus.pipeline.recipe.step.RecipeValue;
import java.io.IOException;
import java.io.StringWriter;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** A recipe that was made in code, as it travels in a spec: JSON in the shape of a recipe file. */
public final class RecipeJson {
  private RecipeJson() {}

  static RecipeValue read(String text) {
    try (JsonParser json = SpecJson.JSON.createParser(text)) {
      json.nextToken();
      return RecipeValue.of(read(json));
    } catch (StreamConstraintsException _) {
      throw RecipeValue.of("").mistake("this is nested over %d deep".formatted(SpecJson.MAX_DEPTH));
    } catch (IOException _) {
      throw SpecJson.malformed("has a recipe that is not JSON");
    }
  }

  private static Object read(JsonParser json) throws IOException {
    if (json.isExpectedStartObjectToken()) {
      Map<String, Object> table = new LinkedHashMap<>();
      while (json.nextValue() != JsonToken.END_OBJECT) {
        table.put(json.currentName(), read(json));
      }
      return table;
    }
    if (json.isExpectedStartArrayToken()) {
      List<Object> items = new ArrayList<>();
      while (json.nextToken() != JsonToken.END_ARRAY) {
        items.add(read(json));
      }
      return items;
    }
    if (json.hasToken(JsonToken.VALUE_STRING)) {
      return json.getText();
    }
    boolean isBoolean = json.hasToken(JsonToken.VALUE_TRUE) || json.hasToken(JsonToken.VALUE_FALSE);
    return isBoolean ? json.getBooleanValue() : json.getNumberValue();
  }

  /** Takes a recipe without custom steps. */
  public static String write(RecipeValue recipe) {
    StringWriter text = new StringWriter();
    try (JsonGenerator json = SpecJson.JSON.createGenerator(text)) {
      write(recipe, json);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return text.toString();
  }

  private static void write(RecipeValue value, JsonGenerator json) throws IOException {
    if (value.isTable()) {
      json.writeStartObject();
      for (Map.Entry<String, RecipeValue> entry : value.entries().entrySet()) {
        json.writeFieldName(entry.getKey());
        write(entry.getValue(), json);
      }
      json.writeEndObject();
    } else if (value.isList()) {
      json.writeStartArray();
      for (RecipeValue item : value.items()) {
        write(item, json);
      }
      json.writeEndArray();
    } else {
      json.writeObject(value.content());
    }
  }
}
