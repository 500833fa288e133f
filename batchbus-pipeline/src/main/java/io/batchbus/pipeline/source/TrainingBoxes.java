package io.batchbus.pipeline.source;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.TrainingData.Candidate;
import io.batchbus.pipeline.source.catalog.BoxClasses;
import io.batchbus.pipeline.source.catalog.Examples;
import io.batchbus.pipeline.source.catalog.Labels;
import io.batchbus.pipeline.source.catalog.ListedSource;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.NoSamplesException;
import io.batchbus.pipeline.source.catalog.SourceReport;
import io.batchbus.pipeline.source.catalog.SourceVersion;
import java.util.List;
import java.util.Optional;

/**
 * Gives the boxes of validation and test data the labels of the training data beside it, by the
 * names of their classes, or else checks them against what has been served.
 */
record TrainingBoxes(TrainingData data, ListingContext context) {
  private record Training(Candidate candidate, BoxClasses classes, SourceVersion version) {}

  ListedSource align(ListedSource own) {
    BoxClasses classes = new BoxClasses(own.catalog().annotations().names());
    ListedSource aligned = own;
    if (!classes.names().isEmpty() && context.classes().isEmpty()) {
      aligned =
          find()
              .map(training -> aligned(own, classes, training).and(training.version()))
              .orElseGet(() -> checkedAgainstServed(own, classes).and(_ -> find().isEmpty()));
    }
    context.report().warnOfLabels();
    return aligned;
  }

  private ListedSource aligned(ListedSource own, BoxClasses classes, Training training) {
    BoxClasses theirs = training.classes();
    String name = training.candidate().source();
    List<String> extra = classes.missingFrom(theirs);
    boolean agrees = classes.agreesWith(theirs);
    if (training.candidate().use().isEmpty()) {
      if (!agrees && extra.isEmpty()) {
        throw refusal("numbers its classes otherwise than " + name);
      }
      return own;
    }
    List<String> repeated = classes.repeatedIn(theirs);
    if (extra.isEmpty() && repeated.isEmpty()) {
      return classes.equals(theirs) ? own : numberedAs(own, training);
    }
    if (agrees) {
      return own;
    }
    throw extra.isEmpty()
        ? data.error(
            "numbers its classes otherwise than %s, where the name of %s occurs twice. Give each class its own name"
                .formatted(name, Examples.of(repeated, "class")))
        : refusal("has %s that %s lacks".formatted(Examples.of(extra, "class"), name));
  }

  private ListedSource numberedAs(ListedSource own, Training training) {
    ListingContext pinned = context.withBoxClasses(training.classes().names());
    // The samples' own labels may have been aligned too.
    Optional<Labels> labels = own.catalog().labels().filter(all -> !all.classes().isEmpty());
    ListedSource listed =
        new SourceResolver(
                labels
                    .map(all -> pinned.withClasses(all.classes(), all.isMultiHot()))
                    .orElse(pinned))
            .open(data.source());
    SourceReport report = context.report();
    report.labels(report.labels() + ", numbered as in " + training.candidate().source());
    return listed.and(own.version());
  }

  private ListedSource checkedAgainstServed(ListedSource own, BoxClasses classes) {
    if (!data.isHeldOut()) {
      return own;
    }
    Optional<ServedClasses> other = servedWithOtherLabels(classes);
    if (other.isPresent()) {
      throw data.error(
          "would have other labels than %s, which has been served with %s. For the same labels, give both one list with --classes. For its own, pass its own list"
              .formatted(
                  other.get().source(),
                  Examples.of(new BoxClasses(other.get().classes()).named(), "class")));
    }
    return own.and(_ -> servedWithOtherLabels(classes).isEmpty());
  }

  /** Finds a source that has all of these classes, unless one of those also has their labels. */
  private Optional<ServedClasses> servedWithOtherLabels(BoxClasses own) {
    List<ServedClasses> fitting =
        data.servedWithAll(own.named(), ServedClasses.Kind.BOXES, context);
    return fitting.stream().anyMatch(other -> own.agreesWith(new BoxClasses(other.classes())))
        ? Optional.empty()
        : fitting.stream().findFirst();
  }

  /** A folder that only happens to lie beside the source is listed only if it may have boxes. */
  private Optional<Training> find() {
    return data.candidates().stream()
        .filter(
            each ->
                each.use().isPresent()
                    ? data.exists(each.source())
                    : data.mayBePaired(each.source()))
        .flatMap(candidate -> classesOf(candidate).stream())
        .findFirst();
  }

  private Optional<Training> classesOf(Candidate candidate) {
    String name = candidate.source();
    try {
      ListingContext other = data.contexts().apply(name);
      ListedSource listed = TrainingData.list(name, other);
      BoxClasses classes =
          new BoxClasses(
              ClassOrder.of(
                  listed.catalog().annotations().names(), ServedClasses.Kind.BOXES, other.disk()));
      // The catalog may be large, and no format that names its boxes' classes needs it for a check.
      return Optional.of(new Training(candidate, classes, listed.version()))
          .filter(_ -> !classes.names().isEmpty());
    } catch (BatchbusException e) {
      if (e instanceof NoSamplesException || candidate.use().isEmpty()) {
        return Optional.empty();
      }
      throw data.unknownLabels(name, e);
    }
  }

  private BatchbusException refusal(String cause) {
    return data.error(cause + ", so their labels would differ. Give both one list with --classes");
  }
}
