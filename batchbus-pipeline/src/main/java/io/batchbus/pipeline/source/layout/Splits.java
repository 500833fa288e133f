package io.batchbus.pipeline.source.layout;

import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** The words by which datasets name their training, validation and test data. */
public final class Splits {
  private static final Pattern WORD =
      Pattern.compile(
          "(?<![A-Za-z])(?i:(?<training>train(ing)?)|(?<validation>val(id(ation)?)?|dev)"
              + "|test(ing)?|eval(uation)?|hold_?out)(?=(?i:set)|[^a-z]|$)");

  /** These name a split only beside one that has a word of its own. */
  private static final Pattern OTHER =
      Pattern.compile("(?i)unlabell?ed|extra|pred(ict(ions?)?)?|inference");

  /** What a split is for. */
  public enum Use {
    TRAINING,
    VALIDATION,
    TEST
  }

  private Splits() {}

  /** Returns the use of the first split that a name has a word for. */
  public static Optional<Use> useOf(String name) {
    Matcher word = WORD.matcher(name);
    if (!word.find()) {
      return Optional.empty();
    }
    return Optional.of(
        word.group("training") != null
            ? Use.TRAINING
            : word.group("validation") != null ? Use.VALIDATION : Use.TEST);
  }

  /** Returns the first word for a split in each of the names that has one. */
  public static Set<String> wordsIn(Stream<String> names) {
    return names
        .map(WORD::matcher)
        .filter(Matcher::find)
        .map(Matcher::group)
        .collect(Collectors.toCollection(TreeSet::new));
  }

  /** Returns a folder or a pattern that has only one of the splits of those paths. */
  public static String example(List<String> paths) {
    String path =
        paths.stream()
            .filter(each -> useOf(each).isPresent())
            .min(Comparator.comparing(each -> useOf(each).orElseThrow()))
            .orElseThrow();
    int end = WORD.matcher(path).results().findFirst().orElseThrow().end();
    int slash = path.indexOf('/', end);
    return slash < 0 ? path.substring(0, end) + "*" : path.substring(0, slash);
  }

  /**
   * Returns the names that differ only in their split, such as {@code seg_train} and {@code
   * seg_test}. The classes {@code bullet_train} and {@code test_tube} do not.
   */
  static List<String> among(Stream<String> names) {
    return names
        .filter(name -> useOf(name).isPresent())
        .collect(
            Collectors.groupingBy(
                name -> WORD.matcher(name).replaceAll("/").toLowerCase(Locale.ROOT),
                TreeMap::new,
                Collectors.toList()))
        .values()
        .stream()
        .filter(alike -> alike.size() > 1)
        .findFirst()
        .orElse(List.of());
  }

  static boolean mayBeSplit(String name) {
    return useOf(name).isPresent() || OTHER.matcher(name).matches();
  }

  /**
   * Returns whether the names have several uses, and are the same up to their splits' words, as
   * {@code train-clean-100} and {@code dev-other} are.
   */
  static boolean startAlike(List<String> names) {
    Stream<String> starts =
        names.stream()
            .filter(name -> useOf(name).isPresent())
            .map(name -> WORD.split(name, 2)[0].toLowerCase(Locale.ROOT));
    return starts.distinct().count() == 1
        && names.stream().map(Splits::useOf).distinct().count() > 1;
  }

  /** Returns what the training split of that name may be called, the likeliest first. */
  public static Stream<String> trainingNames(String name) {
    return Stream.of("train", "training", "Train", "Training", "TRAIN")
        .map(word -> WORD.matcher(name).replaceAll(word));
  }
}
