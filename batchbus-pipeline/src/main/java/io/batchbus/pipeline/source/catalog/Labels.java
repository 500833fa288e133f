package io.batchbus.pipeline.source.catalog;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.BatchbusException;
import io.batchbus.text.Printable;
import java.text.Normalizer;
import java.util.Arrays;
import java.util.BitSet;
import java.util.Collection;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.function.IntFunction;
import java.util.function.IntToLongFunction;
import java.util.function.UnaryOperator;
import java.util.regex.Pattern;
import java.util.stream.IntStream;

/**
 * The class of each sample, by number. Single labels that were numbers all along have no names.
 *
 * @param values of a sample with several classes, the first; -1 for none
 * @param sets the classes of each sample, in rising order, if it may have several. All of those
 *     have names, and the label is a multi-hot row with a place for each
 */
public record Labels(
    IntToLongFunction values, List<String> classes, Optional<IntFunction<int[]>> sets) {
  static final Pattern WHOLE = Pattern.compile("[-+]?\\d{1,9}(?:[.,]0)?");

  public Labels(IntToLongFunction values, List<String> classes) {
    this(values, classes, Optional.empty());
  }

  public static Labels multiHot(IntFunction<int[]> sets, List<String> classes) {
    return new Labels(
        sample -> Arrays.stream(sets.apply(sample)).findFirst().orElse(-1),
        classes,
        Optional.of(sets));
  }

  /** Returns these labels, which must have classes, as multi-hot ones. */
  Labels asMultiHot() {
    return isMultiHot()
        ? this
        : multiHot(
            sample -> Arrays.stream(classesOf(sample)).filter(n -> n >= 0).toArray(), classes);
  }

  public boolean isMultiHot() {
    return sets.isPresent();
  }

  /** Returns a sample's one label, or all its classes if the labels are multi-hot. */
  public int[] classesOf(int sample) {
    return isMultiHot()
        ? sets.orElseThrow().apply(sample)
        : new int[] {(int) values.applyAsLong(sample)};
  }

  /**
   * Takes whole numbers as they are, and numbers names in their sorted order.
   *
   * @param pinned the names that give the labels, if they are not the column's own
   * @param where names a row for a person
   */
  public static Labels of(Column column, Optional<List<String>> pinned, IntFunction<String> where) {
    // Each row first gets the number of the first row with its text, and then its label.
    int[] values = new int[column.rows()];
    Map<String, Integer> firstByText = new HashMap<>();
    Map<String, Integer> firstByName = new LinkedHashMap<>();
    for (int row = 0; row < values.length; row++) {
      int own = row;
      values[row] =
          firstByText.computeIfAbsent(
              Objects.requireNonNullElse(column.text(row), ""),
              text -> firstByName.computeIfAbsent(normalize(text), _ -> own));
    }
    UnaryOperator<String> whereIs =
        name -> where.apply(Objects.requireNonNull(firstByName.get(name)));
    if (firstByName.containsKey("")) {
      throw error(whereIs.apply(""), "has no label. Give it one, or leave it out");
    }
    Set<String> names = firstByName.keySet();
    Map<String, Integer> numbers = new HashMap<>();
    List<String> classes = pinned.orElse(List.of());
    if (pinned.isEmpty() && names.stream().allMatch(WHOLE.asMatchPredicate())) {
      names.forEach(name -> numbers.put(name, Integer.valueOf(name.replaceFirst("[.,]0", ""))));
    } else {
      classes = pinned.orElseGet(() -> sorted(names, whereIs));
      for (int label = 0; label < classes.size(); label++) {
        numbers.put(classes.get(label), label);
      }
    }
    BitSet firstRows = new BitSet();
    firstByName.forEach(
        (name, row) -> {
          Integer number = numbers.get(name);
          if (number == null) {
            throw error(
                where.apply(row),
                "has the label \"%s\", which --classes lacks. Add it there".formatted(name));
          }
          values[row] = number;
          firstRows.set(row);
        });
    Arrays.setAll(values, row -> firstRows.get(row) ? values[row] : values[values[row]]);
    return new Labels(sample -> values[sample], classes);
  }

  /**
   * Takes the numbers of classes that the source itself names. As in Hugging Face's ClassLabel, -1
   * stands for no label, and stays.
   */
  static Labels ofDeclared(
      Column column, List<String> names, Optional<List<String>> pinned, IntFunction<String> where) {
    List<String> classes = pinned.orElse(names);
    Map<String, Integer> numbers = new HashMap<>();
    IntStream.range(0, classes.size()).forEach(n -> numbers.put(normalize(classes.get(n)), n));
    // Names may repeat, as "crane" does in ImageNet.
    int[] labels =
        IntStream.range(0, names.size())
            .map(n -> classes.equals(names) ? n : numbers.getOrDefault(normalize(names.get(n)), -1))
            .toArray();
    int[] values = new int[column.rows()];
    for (int row = 0; row < values.length; row++) {
      double number = column.number(row);
      if (Double.isNaN(number)) {
        throw error(where.apply(row), "has no label. Give it one, or leave it out");
      }
      if (number < -1 || number >= names.size()) {
        throw error(
            where.apply(row),
            "has the label %s, and the source names %s. Export it again"
                .formatted(column.text(row), names.size() + " classes"));
      }
      values[row] = number < 0 ? -1 : labels[(int) number];
      if (number >= 0 && values[row] < 0) {
        throw error(
            where.apply(row),
            "has the label \"%s\", which --classes lacks. Add it there"
                .formatted(names.get((int) number)));
      }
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

  static BatchbusException error(String where, String why) {
    return new BatchbusException(Printable.of(where + " " + why));
  }
}
