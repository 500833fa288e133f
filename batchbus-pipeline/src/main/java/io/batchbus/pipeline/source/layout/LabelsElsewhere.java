package io.batchbus.pipeline.source.layout;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.Examples;
import io.batchbus.pipeline.source.catalog.MediaType;
import io.batchbus.pipeline.storage.FileNames;
import io.batchbus.text.Printable;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.Predicate;
import java.util.function.UnaryOperator;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** Refuses a folder without classes, whose samples all get one label, if they do have labels. */
final class LabelsElsewhere {
  private static final int FEW = 10;
  private static final int MIN_ID_LENGTH = 8;

  /** Nobody trains on fewer, and a handful of pictures for a prediction may be called anything. */
  private static final int MIN_NAMED_SAMPLES = 20;

  private static final Predicate<String> LABEL_TABLE =
      Pattern.compile(
              "(?i).*(label|annot|class|meta|train|val|test|caption|truth|data).*\\.(csv|tsv|jsonl?|txt)")
          .asMatchPredicate();

  /** As in {@code cat.12}, {@code great_pyrenees_7}, {@code dog (3)} and {@code n01440764_18}. */
  private static final Pattern CLASS_AND_NUMBER =
      Pattern.compile("(\\p{L}[\\p{L}_ -]*\\p{L}|n\\d{8})[._ -]\\(?\\d+\\)?");

  /** What cameras and programs call their files. */
  private static final Predicate<String> NO_CLASS =
      Pattern.compile(
              "(.*[_ -])?(im|img|image|dsc[a-z]?|pxl|photo|pic|picture|frame|scan|screenshot|sample"
                  + "|file|clip|vid|video|audio|rec|recording|copy|download)s?")
          .asMatchPredicate();

  private final FolderTree tree;
  private final String noun;

  LabelsElsewhere(FolderTree tree, MediaType mediaType) {
    this.tree = tree;
    noun = mediaType.noun();
  }

  /** Looks for a table in the folder, or in a subfolder without samples. */
  void refuseTableIn(String folder, List<String> probed, Predicate<String> isWanted) {
    Stream<String> below =
        tree.entries(folder).folders().stream()
            .limit(FEW)
            .filter(name -> !tree.holdsSamples(folder + name + "/"))
            .flatMap(
                name ->
                    tree.entries(folder + name + "/").others().stream()
                        .map(file -> name + "/" + file)
                        .filter(LABEL_TABLE)
                        .sorted()
                        .limit(FEW));
    Stream<String> beside = tree.entries(folder).others().stream().filter(LABEL_TABLE);
    for (String table : Stream.concat(beside, below).filter(isWanted).toList()) {
      if (namesSamples(tree.head(folder + table), probed)) {
        throw error(
            folder,
            "%s names its %ss. Serve that table".formatted(tree.nameOf(folder + table), noun));
      }
    }
  }

  /** Asks for the usual names only, since listing a bucket one level up may take minutes. */
  void refuseTableAbove(List<String> probed, UnaryOperator<String> headAbove) {
    String root = tree.nameOf("").replaceFirst("/$", "");
    String above = root.substring(0, root.lastIndexOf('/') + 1);
    String name = root.substring(above.length());
    if (Splits.useOf(name).filter(Splits.Use.TEST::equals).isPresent()) {
      return;
    }
    String split = name.replaceFirst("(?i)[-_ ]?(images|imgs|audio|videos)$", "");
    for (String stem : List.of(split, split + "_labels", split + "Labels", "labels")) {
      if (namesSamples(headAbove.apply(stem + ".csv"), probed)) {
        throw error(
            "",
            "%s%s.csv names its %ss. Serve that table with --base %s"
                .formatted(above, stem, noun, root));
      }
    }
    if (headAbove.apply("imagelabels.mat").startsWith("MATLAB")) {
      throw error("", above + "imagelabels.mat holds its labels. Serve a manifest with those");
    }
  }

  private boolean namesSamples(String table, List<String> probed) {
    Set<String> words = new HashSet<>(Arrays.asList(table.split("[\\s,;|\"/\\\\]+", -1)));
    return !table.isEmpty()
        && samplesIn(probed)
            .anyMatch(
                name ->
                    words.contains(name)
                        || (FileNames.stem(name).length() >= MIN_ID_LENGTH
                            && words.contains(FileNames.stem(name))));
  }

  /** Most names must have a class, and a class two samples on average. */
  void refuseClassesInNames(List<String> probed) {
    Map<String, Integer> sizes = new TreeMap<>();
    samplesIn(probed)
        .map(name -> CLASS_AND_NUMBER.matcher(FileNames.stem(name)))
        .filter(Matcher::matches)
        .forEach(name -> sizes.merge(name.group(1).toLowerCase(Locale.ROOT), 1, Integer::sum));
    sizes.keySet().removeIf(NO_CLASS.or(name -> Splits.useOf(name).isPresent()));
    long named = sizes.values().stream().mapToLong(size -> size).sum();
    if (sizes.size() > 1
        && named >= Math.max(MIN_NAMED_SAMPLES, 2L * sizes.size())
        && 2 * named > samplesIn(probed).count()) {
      throw error(
          "",
          "the names of its %ss have %s. Sort them into folders, serve a manifest with the labels"
              .formatted(noun, Examples.of(sizes.keySet(), "class")));
    }
  }

  private Stream<String> samplesIn(List<String> folders) {
    return folders.stream().flatMap(each -> tree.entries(each).samples().stream());
  }

  private BatchbusException error(String folder, String evidence) {
    return new BatchbusException(
        Printable.of(
            "%s has no class folders, but %s, or pass --layout unlabelled"
                .formatted(tree.nameOf(folder).replaceFirst("/$", ""), evidence)));
  }
}
