package io.batchbus.pipeline.source.annotation;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.core.json.JsonReadFeature;
import io.batchbus.pipeline.source.catalog.Column;
import io.batchbus.pipeline.source.catalog.ListSyntax;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Reads JSON, or Python's print of it, into maps, lists, numbers and texts. Keys are in lower case.
 */
public final class JsonValues {
  public static final JsonFactory JSON =
      JsonFactory.builder()
          .enable(JsonReadFeature.ALLOW_NON_NUMERIC_NUMBERS)
          .enable(JsonReadFeature.ALLOW_SINGLE_QUOTES)
          .enable(JsonReadFeature.ALLOW_TRAILING_COMMA)
          .build();

  private JsonValues() {}

  /** Returns the text itself if it is no list and no object. */
  static @Nullable Object parse(String text) {
    Optional<Column.Lists> list =
        ListSyntax.parse(text.strip()).flatMap(items -> ListSyntax.columnOf(1, _ -> items));
    if (list.isPresent()) {
      return of(list.get(), 0);
    }
    try (JsonParser parser = JSON.createParser(text.replace("\ufeff", ""))) {
      parser.nextToken();
      Object value = read(parser, Set.of());
      return parser.nextToken() == null ? value : text;
    } catch (IOException e) {
      return text;
    }
  }

  /** Returns a row of a column. */
  static @Nullable Object of(Column column, int row) {
    return switch (column) {
      case Column.Lists lists ->
          lists.places(row).<@Nullable Object>mapToObj(place -> of(lists.items(), place)).toList();
      case Column.Texts texts -> texts.text(row);
      default -> column.number(row);
    };
  }

  /** Reads the value that starts at the current token. It gives true for the keys that it skips. */
  public static @Nullable Object read(JsonParser parser, Set<String> skipped) throws IOException {
    return switch (parser.currentToken()) {
      case START_OBJECT -> {
        Map<String, @Nullable Object> entries = new HashMap<>();
        while (parser.nextToken() == JsonToken.FIELD_NAME) {
          String key = parser.currentName().toLowerCase(Locale.ROOT);
          parser.nextToken();
          if (skipped.contains(key)) {
            parser.skipChildren();
          }
          entries.put(key, skipped.contains(key) ? (Object) true : read(parser, skipped));
        }
        yield entries;
      }
      case START_ARRAY -> {
        List<@Nullable Object> items = new ArrayList<>();
        while (parser.nextToken() != JsonToken.END_ARRAY) {
          items.add(read(parser, skipped));
        }
        yield items;
      }
      case VALUE_NUMBER_INT, VALUE_NUMBER_FLOAT -> parser.getNumberValue();
      case VALUE_TRUE -> 1;
      case VALUE_FALSE -> 0;
      case VALUE_STRING -> parser.getText();
      case null, default -> null;
    };
  }

  /** Returns a whole number, also if it is written as 3.0 or "3". */
  public static OptionalLong whole(@Nullable Object value) {
    return switch (value) {
      case Long number -> OptionalLong.of(number);
      case Number number when number.doubleValue() == (double) number.longValue() ->
          OptionalLong.of(number.longValue());
      case String text when text.matches("0|-?[1-9]\\d{0,17}") ->
          OptionalLong.of(Long.parseLong(text));
      case null, default -> OptionalLong.empty();
    };
  }
}
