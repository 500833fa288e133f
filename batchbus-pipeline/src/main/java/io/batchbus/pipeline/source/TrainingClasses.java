package io.batchbus.pipeline.source;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.Examples;
import io.batchbus.pipeline.source.catalog.Labels;
import io.batchbus.pipeline.source.catalog.Layout;
import io.batchbus.pipeline.source.catalog.ListedSource;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.NoSamplesException;
import io.batchbus.pipeline.source.catalog.SourceReport;
import io.batchbus.pipeline.source.catalog.UnclearLabelsException;
import io.batchbus.pipeline.source.folder.ClassNames;
import io.batchbus.pipeline.source.layout.Splits;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Locations;
import io.batchbus.pipeline.storage.Patterns;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.text.Printable;
import java.io.File;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * Gives validation and test data the labels of the training data beside it, or else checks it
 * against what has been served. Numbered by itself, data that lacks a class would shift all later
 * ones.
 */
final class TrainingClasses {
  private static final int LEVELS = 3;

  /** Without training data beside it, a word further up says little, as in /dev/shm/pets. */
  private static final int TELLING_LEVELS = 2;

  /** What tells the shards of one split apart: a number, a range, or a hash after them. */
  private static final Pattern SHARD_NUMBER =
      Pattern.compile("(?i)((?:.*train(?:ing)?)?[^\\d{*]*)[\\d{*].*?(\\.tar\\.gz|\\.\\w+)");

  /** The use is what this source's name says of it, if the two names belong together. */
  private record Candidate(String source, Optional<Splits.Use> use) {}

  private record Training(
      String source, List<String> classes, boolean isMultiHot, Optional<Splits.Use> use) {}

  private final String source;
  private final Function<String, ListingContext> contexts;
  private final ListingContext context;

  /** The function gives a silent context for listing another source. */
  TrainingClasses(
      String source, ListingContext context, Function<String, ListingContext> contexts) {
    this.source = source;
    this.context = context;
    this.contexts = contexts;
  }

  ListedSource open() {
    ListedSource own;
    try {
      own = new SourceResolver(context).open(source);
    } catch (UnclearLabelsException e) {
      Optional<Training> training = find(List.of());
      return numberedAs(training.filter(found -> found.use().isPresent()).orElseThrow(() -> e))
          .and(_ -> find(List.of()).equals(training));
    }
    Labels labels = own.catalog().labels().orElse(null);
    if (labels == null || context.classes().isPresent() || context.layout().isPresent()) {
      return own;
    }
    List<String> classes = labels.classes();
    // The numbers in a table are the user's own. Only a folder has a path.
    if (classes.isEmpty() && own.catalog().maxPathBytes().isEmpty()) {
      return own;
    }
    Optional<Training> training = find(classes);
    return training
        .map(found -> aligned(own, classes, found))
        .orElseGet(() -> checkedAgainstServed(own, classes))
        .and(_ -> find(classes).equals(training));
  }

  /** Returns whether its name or its folder's says that it is validation or test data. */
  boolean isHeldOut() {
    return candidates(TELLING_LEVELS).stream().anyMatch(candidate -> candidate.use().isPresent());
  }

  private ListedSource checkedAgainstServed(ListedSource own, List<String> classes) {
    if (classes.isEmpty() || !isHeldOut()) {
      return own;
    }
    Optional<ServedClasses> other = servedWithOtherLabels(classes);
    if (other.isPresent()) {
      String name = other.get().source();
      throw error(
          "would have other labels than %s, which has been served with %s. For the same labels, %s. For its own, pass --layout classes"
              .formatted(
                  name,
                  Examples.of(other.get().classes(), "class"),
                  SourceResolver.isFolder(name)
                          && ClassNames.in(Path.of(name)).equals(other.get().classes())
                      ? "pass --classes " + name
                      : "list those in a file, and pass it as --classes"));
    }
    return own.and(_ -> servedWithOtherLabels(classes).isEmpty());
  }

  /** Finds a source that has all of these classes, unless one of those also has their labels. */
  private Optional<ServedClasses> servedWithOtherLabels(List<String> own) {
    List<ServedClasses> fitting =
        ServedClasses.all(context.disk()).stream()
            .filter(other -> new HashSet<>(other.classes()).containsAll(own))
            .filter(
                other ->
                    Storage.isRemote(other.source())
                        || exists(other.source(), contexts.apply(other.source())))
            .toList();
    return fitting.stream().anyMatch(other -> other.classes().subList(0, own.size()).equals(own))
        ? Optional.empty()
        : fitting.stream().findFirst();
  }

  private ListedSource aligned(ListedSource own, List<String> classes, Training training) {
    List<String> theirs = training.classes();
    Set<String> known = new HashSet<>(theirs);
    List<String> extra = classes.stream().filter(name -> !known.contains(name)).toList();
    int common = Math.min(classes.size(), theirs.size());
    boolean isShifted = !classes.subList(0, common).equals(theirs.subList(0, common));
    if (training.use().isEmpty()) {
      if (isShifted && extra.isEmpty()) {
        throw error(
            "has only %d of the %d classes of %s. For the same labels, pass --classes %3$s. For its own, pass --layout classes"
                .formatted(classes.size(), theirs.size(), training.source()));
      }
      return own;
    }
    if (extra.size() == classes.size()) {
      try {
        return numberedAs(training); // What was taken for its classes may lie inside one of those.
      } catch (BatchbusException e) {
        // Several classes that are all new are meant to be, as in few-shot learning.
        return classes.size() > 1 ? own : withoutLabels(training);
      }
    }
    boolean isMultiHot = own.catalog().labels().orElseThrow().isMultiHot();
    if (!extra.isEmpty() && (isShifted || isMultiHot || training.isMultiHot())) {
      if (isMultiHot != training.isMultiHot()) {
        return numberedAs(
            training); // One of them has too few rows to tell "cat dog" from "sea lion".
      }
      throw error(
          "has %s that %s lacks, so their labels would differ. Give both one list with --classes"
              .formatted(Examples.of(extra, "class"), training.source()));
    }
    boolean differs = !classes.equals(theirs) || (training.isMultiHot() && !isMultiHot);
    return extra.isEmpty() && differs ? numberedAs(training) : own;
  }

  private ListedSource numberedAs(Training training) {
    ListedSource pinned =
        new SourceResolver(context.withClasses(training.classes(), training.isMultiHot()))
            .open(source);
    SourceReport report = context.report();
    report.labels(report.labels() + ", numbered as in " + training.source());
    return pinned;
  }

  /** A test set often has no labels, and is served for predictions. A validation set needs them. */
  private ListedSource withoutLabels(Training training) {
    if (training.use().orElseThrow() == Splits.Use.VALIDATION) {
      throw error(
          "has none of the %s of %s. Sort it into class folders, serve a manifest with its labels, or pass --layout unlabelled"
              .formatted(Examples.of(training.classes(), "class"), training.source()));
    }
    return new SourceResolver(context.withLayout(Layout.UNLABELLED)).open(source);
  }

  /** Returns what the training data may be called, the likeliest first. */
  private List<Candidate> candidates(int levels) {
    String first = Blob.shown(Patterns.parts(source).getFirst()).replaceFirst("/+$", "");
    List<Candidate> found = new ArrayList<>();
    List<Candidate> unrelated = new ArrayList<>();
    int from = first.length();
    for (int level = 0; level < levels && from > 1; level++) {
      int to = from;
      from = first.lastIndexOf('/', from - 2) + 1;
      String start = first.substring(0, from);
      Optional<Splits.Use> use = Splits.useOf(first.substring(from, to));
      if (start.endsWith("://") || use.equals(Optional.of(Splits.Use.TRAINING))) {
        break;
      }
      if (use.isPresent()) {
        Splits.trainingNames(first.substring(from))
            .forEach(name -> found.add(new Candidate(withAllShards(start + name), use)));
        trainingFoldersIn(start)
            .forEach(name -> unrelated.add(new Candidate(start + name, Optional.empty())));
      }
      boolean isSplitFolder = use.isPresent() && first.indexOf('.', from) < 0;
      if (level == 0 && (isSplitFolder || SourceResolver.isFolder(source))) {
        found.add(new Candidate(start + "train", use));
      }
    }
    return Stream.concat(found.stream(), unrelated.stream()).distinct().toList();
  }

  private static Stream<String> trainingFoldersIn(String folder) {
    String[] names = Storage.isRemote(folder) ? null : new File(folder).list();
    return Stream.of(Objects.requireNonNullElse(names, new String[0]))
        .filter(name -> Splits.useOf(name).equals(Optional.of(Splits.Use.TRAINING)))
        .filter(name -> SourceResolver.isFolder(folder + name))
        .sorted();
  }

  private static String withAllShards(String name) {
    int last = name.lastIndexOf('/') + 1;
    Matcher number = SHARD_NUMBER.matcher(name.substring(last));
    return FileKinds.isShard(name) && Storage.canList(name) && number.matches()
        ? name.substring(0, last) + number.group(1) + "*" + number.group(2)
        : name;
  }

  private Optional<Training> find(List<String> own) {
    for (Candidate candidate : candidates(LEVELS)) {
      String name = candidate.source();
      ListingContext other = contexts.apply(name);
      Optional<Training> found =
          exists(name, other) ? classesOf(candidate, own, other) : Optional.empty();
      if (found.isPresent()) {
        // A lone folder, such as images/, is a class only if this source has it too.
        return found.filter(
            training ->
                training.classes().size() > 1
                    || training.classes().stream().anyMatch(own::contains));
      }
    }
    return Optional.empty();
  }

  /** What this user may not look for, such as a signed URL's neighbour, is not known to exist. */
  private static boolean exists(String name, ListingContext other) {
    try {
      return new SourceResolver(other).exists(name);
    } catch (BatchbusException e) {
      return false;
    }
  }

  private Optional<Training> classesOf(
      Candidate candidate, List<String> own, ListingContext other) {
    String name = candidate.source();
    try {
      List<String> folders =
          SourceResolver.isFolder(name) ? ClassNames.in(Path.of(name)) : List.of();
      if (candidate.use().isEmpty() || (!own.isEmpty() && folders.equals(own))) {
        // The usual cases, which need no listing.
        return Optional.of(new Training(name, folders, false, candidate.use()));
      }
      if (!Storage.canList(name) && name.matches("(?s).*/[^/]*\\{[^/]*")) {
        throw new BatchbusException("a web server does not tell which shards it has");
      }
      Optional<Labels> labels = new SourceResolver(other).open(name).catalog().labels();
      List<String> classes = labels.map(Labels::classes).orElse(List.of());
      boolean isMultiHot = labels.filter(Labels::isMultiHot).isPresent();
      return Optional.of(new Training(name, classes, isMultiHot, candidate.use()));
    } catch (NoSamplesException e) {
      return Optional.empty();
    } catch (BatchbusException e) {
      if (candidate.use().isEmpty()) {
        return Optional.empty();
      }
      throw error(
          "needs the labels of %s, which cannot be listed (%s). Give both one list with --classes"
              .formatted(name, e.getMessage()));
    }
  }

  private BatchbusException error(String why) {
    return new BatchbusException(Printable.of(Locations.shown(source) + " " + why));
  }
}
