package io.batchbus.pipeline.source.catalog;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.BatchbusException;
import io.batchbus.text.Printable;
import java.text.Normalizer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.function.IntFunction;
import java.util.function.IntToLongFunction;
import java.util.function.UnaryOperator;
import java.util.regex.Pattern;

/** The class of each sample, by number. Labels that were numbers all along have no names. */
public record Labels(IntToLongFunction values, List<String> classes) {
  private static final Pattern WHOLE = Pattern.compile("[-+]?\\d{1,9}(?:[.,]0)?");

  /**
   * Takes whole numbers as they are, and numbers names in their sorted order.
   *
   * @param pinned the names that give the labels, if they are not the column's own
   * @param where names a row for a person
   */
  public static Labels of(Column column, Optional<List<String>> pinned, IntFunction<String> where) {
    List<String> names = new ArrayList<>(column.rows());
    Map<String, String> normalized = new HashMap<>();
    for (int row = 0; row < column.rows(); row++) {
      names.add(
          normalized.computeIfAbsent(
              Objects.requireNonNullElse(column.text(row), ""), Labels::normalize));
      if (names.getLast().isEmpty()) {
        throw error(where.apply(row), "has no label. Give it one, or leave it out");
      }
    }
    Map<String, Integer> numbers = new HashMap<>();
    List<String> classes = pinned.orElse(List.of());
    if (pinned.isEmpty() && normalized.values().stream().allMatch(WHOLE.asMatchPredicate())) {
      normalized
          .values()
          .forEach(name -> numbers.put(name, Integer.valueOf(name.replaceFirst("[.,]0", ""))));
    } else {
      classes =
          pinned.orElseGet(
              () -> sorted(normalized.values(), name -> where.apply(names.indexOf(name))));
      classes.forEach(name -> numbers.put(name, numbers.size()));
    }
    int[] values = new int[names.size()];
    for (int row = 0; row < values.length; row++) {
      Integer number = numbers.get(names.get(row));
      if (number == null) {
        throw error(
            where.apply(row),
            "has the label \"%s\", which --classes lacks. Add it there".formatted(names.get(row)));
      }
      values[row] = number;
    }
    return new Labels(sample -> values[sample], classes);
  }

  private static List<String> sorted(Collection<String> names, UnaryOperator<String> where) {
    List<String> classes =
        names.stream()
            .distinct()
            .sorted((a, b) -> Arrays.compareUnsigned(a.getBytes(UTF_8), b.getBytes(UTF_8)))
            .toList();
    List<String> words = classes.stream().filter(WHOLE.asMatchPredicate().negate()).toList();
    if (words.size() == 1 && classes.size() > 2) {
      throw error(
          where.apply(words.getFirst()),
          "has the label \"%s\", and all others are numbers. Mend it, or list the classes with --classes"
              .formatted(words.getFirst()));
    }
    Map<String, String> byLetters = new HashMap<>();
    for (String name : classes) {
      String letters = Normalizer.normalize(name, Normalizer.Form.NFKC).toLowerCase(Locale.ROOT);
      String other = byLetters.put(letters.replaceFirst("[.,;]$", ""), name);
      if (other != null) {
        throw error(
            where.apply(other),
            "has the label \"%s\", and others have \"%s\". Spell them alike, or list both with --classes"
                .formatted(other, name));
      }
    }
    return classes;
  }

  /** macOS writes an accent as a letter and a mark, and others as one character. */
  public static String normalize(String name) {
    return Normalizer.normalize(name, Normalizer.Form.NFC).replace('\u00a0', ' ').strip();
  }

  private static BatchbusException error(String where, String why) {
    return new BatchbusException(Printable.of(where + " " + why));
  }
}
