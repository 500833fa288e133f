package io.batchbus.pipeline.source;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.TrainingData.Candidate;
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
import java.nio.file.Path;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;

/**
 * Gives validation and test data the labels of the training data beside it, or else checks it
 * against what has been served. Numbered by itself, data that lacks a class would shift all later
 * ones.
 */
final class TrainingClasses {
  private record Training(
      String source, List<String> classes, boolean isMultiHot, Optional<Splits.Use> use) {}

  private final TrainingData data;
  private final String source;
  private final ListingContext context;

  TrainingClasses(TrainingData data, ListingContext context) {
    this.data = data;
    this.context = context;
    source = data.source();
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

  private ListedSource checkedAgainstServed(ListedSource own, List<String> classes) {
    if (classes.isEmpty() || !data.isHeldOut()) {
      return own;
    }
    Optional<ServedClasses> other = servedWithOtherLabels(classes);
    if (other.isPresent()) {
      String name = other.get().source();
      throw data.error(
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
    List<ServedClasses> fitting = data.servedWithAll(own, ServedClasses.Kind.SAMPLES, context);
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
        throw data.error(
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
      throw data.error(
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
      throw data.error(
          "has none of the %s of %s. Sort it into class folders, serve a manifest with its labels, or pass --layout unlabelled"
              .formatted(Examples.of(training.classes(), "class"), training.source()));
    }
    return new SourceResolver(context.withLayout(Layout.UNLABELLED)).open(source);
  }

  private Optional<Training> find(List<String> own) {
    for (Candidate candidate : data.candidates()) {
      String name = candidate.source();
      ListingContext other = data.contexts().apply(name);
      Optional<Training> found =
          data.exists(name) ? classesOf(candidate, own, other) : Optional.empty();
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

  private Optional<Training> classesOf(
      Candidate candidate, List<String> own, ListingContext other) {
    String name = candidate.source();
    try {
      List<String> folders =
          SourceResolver.isFolder(name) ? ClassNames.in(Path.of(name)) : List.of();
      if (candidate.use().isEmpty() || (!own.isEmpty() && folders.equals(own))) {
        // The usual cases, which need no listing.
        List<String> served =
            candidate.use().isEmpty()
                ? folders
                : ClassOrder.of(folders, ServedClasses.Kind.SAMPLES, other.disk());
        return Optional.of(new Training(name, served, false, candidate.use()));
      }
      Optional<Labels> labels = TrainingData.list(name, other).catalog().labels();
      List<String> classes = labels.map(Labels::classes).orElse(List.of());
      boolean isMultiHot = labels.filter(Labels::isMultiHot).isPresent();
      return Optional.of(
          new Training(
              name,
              ClassOrder.of(classes, ServedClasses.Kind.SAMPLES, other.disk()),
              isMultiHot,
              candidate.use()));
    } catch (NoSamplesException e) {
      return Optional.empty();
    } catch (BatchbusException e) {
      if (candidate.use().isEmpty()) {
        return Optional.empty();
      }
      throw data.unknownLabels(name, e);
    }
  }
}
