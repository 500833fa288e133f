package io.batchbus.pipeline.source;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.ListedSource;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.layout.Splits;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.FileNames;
import io.batchbus.pipeline.storage.Locations;
import io.batchbus.pipeline.storage.Patterns;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.text.Printable;
import java.io.File;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Function;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * Finds the training data that belongs to a source, by their names.
 *
 * @param contexts gives a silent context for listing another source
 */
record TrainingData(String source, Function<String, ListingContext> contexts) {
  private static final int LEVELS = 3;

  /** Without training data beside it, a word further up says little, as in /dev/shm/pets. */
  private static final int TELLING_LEVELS = 2;

  /** What tells the shards of one split apart: a number, a range, or a hash after them. */
  private static final Pattern SHARD_NUMBER =
      Pattern.compile("(?i)((?:.*train(?:ing)?)?[^\\d{*]*)[\\d{*].*?(\\.tar\\.gz|\\.\\w+)");

  /** The use is what this source's name says of it, if the two names belong together. */
  record Candidate(String source, Optional<Splits.Use> use) {}

  /** Lists the source, with the labels of its training data. */
  ListedSource open(ListingContext context) {
    return new TrainingBoxes(this, context).align(new TrainingClasses(this, context).open());
  }

  /** Returns whether its name or its folder's says that it is validation or test data. */
  boolean isHeldOut() {
    return candidates(TELLING_LEVELS).stream().anyMatch(candidate -> candidate.use().isPresent());
  }

  /** Returns what the training data may be called, the likeliest first. */
  List<Candidate> candidates() {
    return candidates(LEVELS);
  }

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

  /** What this user may not look for, such as a signed URL's neighbour, is not known to exist. */
  boolean exists(String name) {
    try {
      return new SourceResolver(contexts.apply(name)).exists(name) || mayBePaired(name);
    } catch (BatchbusException e) {
      return false;
    }
  }

  /** Returns whether it names a local folder of images and their labels, or a split of one. */
  boolean mayBePaired(String name) {
    boolean isSplit = !SourceResolver.isFolder(name) && FileNames.nameOf(name).matches("[\\w-]+");
    String folder = isSplit ? FileNames.folderOf(name).replaceFirst("/$", "") : name;
    try {
      return !folder.isEmpty()
          && SourceResolver.isFolder(folder)
          && new FolderResolver(contexts.apply(name)).isPaired(folder);
    } catch (BatchbusException e) {
      return false;
    }
  }

  static ListedSource list(String name, ListingContext other) {
    if (!Storage.canList(name) && name.matches("(?s).*/[^/]*\\{[^/]*")) {
      throw new BatchbusException("a web server does not tell which shards it has");
    }
    return new SourceResolver(other).open(name);
  }

  /** Returns the sources that have been served with all of those classes, and may still exist. */
  List<ServedClasses> servedWithAll(
      List<String> classes, ServedClasses.Kind kind, ListingContext context) {
    return ServedClasses.all(kind, context.disk()).stream()
        .filter(other -> new HashSet<>(other.classes()).containsAll(classes))
        .filter(other -> Storage.isRemote(other.source()) || exists(other.source()))
        .toList();
  }

  BatchbusException unknownLabels(String training, BatchbusException cause) {
    return error(
        "needs the labels of %s, which cannot be listed (%s). Give both one list with --classes"
            .formatted(training, cause.getMessage()));
  }

  BatchbusException error(String why) {
    return new BatchbusException(Printable.of(Locations.shown(source) + " " + why));
  }
}
