package io.batchbus.pipeline.source.catalog;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.json.JsonReadFeature;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Optional;
import java.util.function.IntFunction;
import java.util.function.Predicate;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** Reads lists as JSON, Python and numpy print them: [1, 2], ('cat', 'dog') or [[0 1] [1 0]]. */
public final class ListSyntax {
  private static final int MAX_DEPTH = 8;
  private static final Pattern TOKEN =
      Pattern.compile(
          "\\G[\\s,]*+(?:([\\[({])|([\\])}])|(\"(?:[^\"\\\\]++|\\\\.)*+\"|'(?:[^'\\\\]++|\\\\.)*+')|([^,\\[\\](){}\"']++))");
  private static final Predicate<String> WHOLE =
      Pattern.compile("-?(0|[1-9]\\d{0,17})").asMatchPredicate();
  private static final Predicate<String> NUMBER =
      Pattern.compile("NaN|-?(Infinity|(0|[1-9]\\d{0,17})(\\.\\d*)?([eE][-+]?\\d+)?)")
          .asMatchPredicate();
  private static final JsonFactory JSON =
      JsonFactory.builder()
          .enable(JsonReadFeature.ALLOW_SINGLE_QUOTES)
          .enable(JsonReadFeature.ALLOW_BACKSLASH_ESCAPING_ANY_CHARACTER)
          .build();

  /** An item in quotes, which is no number whatever it says. */
  private record Quoted(String text) {}

  private ListSyntax() {}

  /** Returns the items, for {@link #columnOf}; nothing if the text is not one whole list. */
  public static Optional<List<?>> parse(String text) {
    Deque<List<Object>> open = new ArrayDeque<>();
    for (Matcher token = TOKEN.matcher(text); token.find(); ) {
      if (token.group(1) != null && open.size() < MAX_DEPTH) {
        open.push(new ArrayList<>());
      } else if (open.isEmpty() || token.group(1) != null) {
        break;
      } else if (token.group(2) != null) {
        List<Object> list = open.pop();
        if (open.isEmpty()) {
          return token.end() == text.length() ? Optional.of(list) : Optional.empty();
        }
        open.getFirst().add(list);
      } else if (token.group(3) != null) {
        String item = unquoted(token.group(3)); // Jackson writes a NaN in quotes.
        open.getFirst().add(item.matches("NaN|-?Infinity") ? item : new Quoted(item));
      } else {
        String item = token.group(4).strip();
        List<String> words = List.of(item.split("\\s+", -1));
        if (item.startsWith(":")) {
          break; // It is an object.
        }
        open.getFirst()
            .addAll(words.stream().allMatch(ListSyntax::isValue) ? words : List.of(item));
      }
    }
    return Optional.empty();
  }

  /** numpy puts only spaces between numbers, and between its words for them. */
  private static boolean isValue(String word) {
    String number = ItemType.asNumber(word);
    return number == null || NUMBER.test(number);
  }

  private static String unquoted(String item) {
    try (JsonParser parser = JSON.createParser(item)) {
      parser.nextToken();
      return parser.getText();
    } catch (IOException e) {
      return item.substring(1, item.length() - 1);
    }
  }

  /**
   * Gives lists of texts the narrowest type that holds all their items.
   *
   * @return nothing if the items are not all equally deep
   */
  public static Optional<Column.Lists> columnOf(int rows, IntFunction<@Nullable List<?>> lists) {
    ItemType type = new ItemType();
    for (int row = 0; row < rows; row++) {
      type.include(lists.apply(row), 0);
    }
    if (type.shallowestItem < type.deepestList + 1) {
      return Optional.empty();
    }
    ColumnBuilder builder =
        type.hasText
            ? ColumnBuilder.texts()
            : type.hasFloats ? ColumnBuilder.doubles() : ColumnBuilder.longs();
    for (int depth = 0; depth <= type.deepestList; depth++) {
      builder = ColumnBuilder.listsOf(builder);
    }
    for (int row = 0; row < rows; row++) {
      builder.add(type.convert(lists.apply(row)));
    }
    return Optional.of((Column.Lists) builder.build());
  }

  private static final class ItemType {
    int deepestList;
    int shallowestItem = Integer.MAX_VALUE;
    boolean hasText;
    boolean hasFloats;

    void include(@Nullable Object value, int depth) {
      if (value instanceof List<?> list) {
        deepestList = Math.max(deepestList, depth);
        list.forEach(item -> include(item, depth + 1));
      } else if (value != null) {
        shallowestItem = Math.min(shallowestItem, depth);
        String number = value instanceof String word ? asNumber(word) : "";
        if (number != null && !WHOLE.test(number)) {
          hasFloats = true;
          hasText = hasText || !NUMBER.test(number);
        }
      }
    }

    @Nullable Object convert(@Nullable Object value) {
      return switch (value) {
        case List<?> list -> list.stream().map(this::convert).toList();
        case Quoted quoted -> quoted.text();
        case String word when hasText -> word;
        case String word -> {
          String number = asNumber(word);
          yield number == null
              ? null
              : hasFloats ? (Object) Double.valueOf(number) : (Object) Long.valueOf(number);
        }
        case null, default -> null;
      };
    }

    private static @Nullable String asNumber(String word) {
      return switch (word) {
        case "true", "True" -> "1";
        case "false", "False" -> "0";
        case "null", "None", "nan" -> null;
        default -> word;
      };
    }
  }
}
