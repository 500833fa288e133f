package io.batchbus.pipeline.source;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.TrainingData.Candidate;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.ListedSource;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.NoSamplesException;
import io.batchbus.pipeline.source.catalog.PathResolver;
import io.batchbus.pipeline.source.catalog.SourceVersion;
import java.util.Optional;
import java.util.stream.Stream;

/**
 * Lists the training data beside validation or test data, whose own masks may not show what their
 * values mean. It does so only once it is asked, and is current while that answer holds.
 */
final class TrainingMasks implements SourceVersion {
  private final TrainingData data;
  private boolean isAsked;
  private Optional<ListedSource> found = Optional.empty();

  TrainingMasks(TrainingData data) {
    this.data = data;
  }

  /** Returns the training data, if there is any with masks. */
  synchronized Optional<Catalog> catalog() {
    if (!isAsked) {
      found = find();
      isAsked = true;
    }
    return found.map(ListedSource::catalog);
  }

  @Override
  public synchronized boolean isCurrent(Catalog served) {
    return !isAsked
        || found
            .map(training -> training.version().isCurrent(training.catalog()))
            .orElseGet(() -> find().isEmpty());
  }

  private Optional<ListedSource> find() {
    return existing(data)
        .flatMap(name -> list(name).stream())
        .findFirst()
        .filter(listed -> listed.catalog().annotations().maskPart().isPresent());
  }

  private static Stream<String> existing(TrainingData of) {
    return of.candidates().stream()
        .filter(candidate -> candidate.use().isPresent())
        .map(Candidate::source)
        .filter(of::exists);
  }

  private Optional<ListedSource> list(String name) {
    ListingContext other = data.contexts().apply(name);
    try {
      return Optional.of(TrainingData.list(name, other.withFilesFrom(baseFor(other))));
    } catch (NoSamplesException e) {
      return Optional.empty();
    } catch (BatchbusException e) {
      throw data.error(
          "has masks that show no classes, and %s, which would tell what they mean, cannot be listed (%s). Set the field's mask_values to \"indices\" or \"binary\""
              .formatted(name, e.getMessage()));
    }
  }

  /** A base that is named after this split may hold other files under the training data's names. */
  private Optional<String> baseFor(ListingContext other) {
    return PathResolver.givenBase(other)
        .map(base -> existing(new TrainingData(base, data.contexts())).findFirst().orElse(base));
  }
}
