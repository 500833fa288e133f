package io.batchbus.pipeline.source.layout;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.Examples;
import io.batchbus.pipeline.source.catalog.Labels;
import io.batchbus.pipeline.source.catalog.Layout;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.MediaType;
import io.batchbus.pipeline.source.catalog.SourceReport;
import io.batchbus.text.Printable;
import java.util.Arrays;
import java.util.BitSet;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;

/** Gives class folders their labels, as torchvision's {@code ImageFolder} does. */
public final class ClassNumbers {
  /** Python's order of names. */
  public static final Comparator<String> ORDER =
      (a, b) -> Arrays.compareUnsigned(a.getBytes(UTF_8), b.getBytes(UTF_8));

  private static final String UNUSED = ", whose labels stay unused";

  private final List<String> folders;
  private final List<String> classes;
  private final Map<String, Integer> pinnedLabels = new HashMap<>();
  private final BitSet filled = new BitSet();

  /** Takes the folders' names in their order, and the classes if they are not those. */
  public ClassNumbers(List<String> folders, Optional<List<String>> pinned) {
    this.folders = folders;
    classes = pinned.orElseGet(() -> folders.stream().map(Labels::normalize).toList());
    pinned.ifPresent(names -> names.forEach(name -> pinnedLabels.put(name, pinnedLabels.size())));
  }

  /** Returns the labels of samples at those paths, which each start with a class folder. */
  public static Labels labelsOf(List<String> paths, String root, ListingContext context) {
    UnaryOperator<String> folderOf = path -> path.substring(0, path.indexOf('/'));
    List<String> folders = paths.stream().map(folderOf).distinct().sorted(ORDER).toList();
    ClassNumbers numbers = new ClassNumbers(folders, context.classes());
    Map<String, Integer> labels = new HashMap<>();
    folders.forEach(folder -> labels.put(folder, numbers.labelOf(root, labels.size())));
    int[] values =
        paths.stream().map(folderOf).mapToInt(folder -> labels.getOrDefault(folder, -1)).toArray();
    numbers.warnOfEmpty(context.mediaType(), context.report());
    return new Labels(sample -> values[sample], numbers.classes());
  }

  public List<String> classes() {
    return classes;
  }

  /** Returns the label of the folder in that place, which holds a sample. */
  public int labelOf(String root, int place) {
    String folder = folders.get(place);
    int label =
        pinnedLabels.isEmpty() ? place : pinnedLabels.getOrDefault(Labels.normalize(folder), -1);
    if (label < 0) {
      throw new BatchbusException(
          "the class folder %s is not among the %s of --classes. Add it there, one name to a line"
              .formatted(Printable.of(root + folder), Examples.of(classes, "class")));
    }
    filled.set(label);
    return label;
  }

  public void warnOfEmpty(MediaType mediaType, SourceReport report) {
    List<String> empty =
        IntStream.range(0, classes.size())
            .filter(label -> !filled.get(label))
            .mapToObj(classes::get)
            .toList();
    if (!empty.isEmpty()) {
      report.warn(
          "no %ss for %s".formatted(mediaType.noun(), Examples.of(empty, "class")) + UNUSED);
    }
  }

  /** A saved listing keeps its warnings as text. */
  public static boolean isOfEmptyClasses(String warning) {
    return warning.endsWith(UNUSED);
  }

  /** Warns if the classes are numbers that were sorted as text. */
  public static void warnOfNumbers(List<String> classes, SourceReport report) {
    if (classes.stream().allMatch(name -> name.matches("\\d{1,9}"))) {
      IntStream.range(1, classes.size())
          .filter(n -> Integer.parseInt(classes.get(n - 1)) > Integer.parseInt(classes.get(n)))
          .limit(1)
          .forEach(
              n ->
                  report.warn(
                      "the class %s has the label %d, since names are sorted as text, as in torchvision. For another order, list the classes in a file and pass it as --classes"
                          .formatted(classes.get(n - 1), n - 1)));
    }
  }

  /** Tells of files that are of the recipe's kind, and yet no samples. */
  public static void leaveOut(
      List<?> unsupported, List<?> besideClasses, MediaType mediaType, SourceReport report) {
    if (!unsupported.isEmpty()) {
      report.leaveOut(
          Examples.of(unsupported, mediaType.noun()) + " with an unsupported suffix",
          "Convert or rename them");
    }
    if (!besideClasses.isEmpty()) {
      report.leaveOut(
          Examples.of(besideClasses, mediaType.noun()) + " beside the class folders",
          "Move them into one");
    }
  }

  /** Refuses a list of classes for a folder that has no class folders. */
  public static void requireUnpinned(String root, ListingContext context) {
    if (context.classes().isPresent()) {
      throw new BatchbusException(
          Printable.of(root)
              + " has no class folders to label. Sort the files into some, or drop --classes");
    }
  }

  /** Returns a folder's labels as its layout serves them. */
  public static Labels served(Labels labels, ListingContext context) {
    return context.layout().equals(Optional.of(Layout.UNLABELLED))
        ? new Labels(_ -> -1, List.of())
        : labels;
  }
}
