package io.batchbus.pipeline.source.layout;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.Labels;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.storage.FileNames;
import io.batchbus.text.Printable;
import java.util.Comparator;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.function.Predicate;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Refuses folders that would give wrong labels or samples if they were taken for classes. */
public final class ClassChecks {
  static final String AS_CLASSES = "If they are classes, pass --layout classes";

  /** Among more folders than this, {@code video_camera} and {@code ski_mask} are classes. */
  private static final int FEW_FOLDERS = 10;

  private static final Pattern INPUT_NAME =
      named("(jpeg|png)?images?|imgs?|photos|rgb|inputs?|leftimg8bit|audios?|wavs?|videos?|frames");
  private static final String TARGET =
      "(ped)?masks?|labels?|annot(ation)?s?|seg(s|mentations?|mentationclass)?|gts?|gtfine"
          + "|ground.?truths?|trimaps|depths?|targets?";
  private static final Pattern TARGET_NAME = named(TARGET);
  private static final Predicate<String> TARGETS = TARGET_NAME.asMatchPredicate();
  private static final Pattern TARGET_ENDING = Pattern.compile("(?i)[-_](" + TARGET + ")$");

  private final FolderTree tree;
  private final ListingContext context;

  public ClassChecks(FolderTree tree, ListingContext context) {
    this.tree = tree;
    this.context = context;
  }

  private static Pattern named(String words) {
    return Pattern.compile("(?i)(?<before>.*[-_ ])?(" + words + ")(?<after>tr|ts|[-_ \\d].*)?");
  }

  /** Returns what a name has beside its word, as {@code val_} in {@code val_masks}. */
  private static String affixesOf(String name, Pattern words) {
    Matcher parts = words.matcher(name);
    return parts.matches()
        ? Objects.toString(parts.group("before"), "") + Objects.toString(parts.group("after"), "")
        : name;
  }

  void refuseSplits(String folder) {
    Predicate<String> isSplit = name -> Splits.mayBeSplit(name) && !isPinned(name);
    List<String> named =
        tree.filled(folder, tree.entries(folder).folders().stream().filter(isSplit)).toList();
    List<String> splits =
        Splits.startAlike(named) && tree.areAll(folder, isSplit)
            ? named
            : Splits.among(named.stream());
    if (!splits.isEmpty()) {
      String training =
          splits.stream()
              .min(Comparator.comparing(name -> Splits.useOf(name).orElse(Splits.Use.TEST)))
              .orElseThrow();
      if (!hasClasses(folder + training + "/")) {
        // By itself, that split would have no labels.
        new LabelsElsewhere(tree, context.mediaType())
            .refuseTableIn(
                folder,
                List.of(folder + training + "/"),
                table -> Splits.useOf(table).equals(Splits.useOf(training)));
      }
      throw error(
          folder,
          "holds the splits %s. Name one, as in %s. %s"
              .formatted(String.join(" and ", splits), tree.nameOf(folder + training), AS_CLASSES));
    }
  }

  void refuseTargets(String folder) {
    List<String> names = tree.entries(folder).folders();
    Optional<String> targets = names.stream().filter(TARGETS).findFirst();
    Optional<String> inputs = targets.flatMap(_ -> inputsIn(folder));
    if (inputs.isPresent()
        && (tree.holdsSamples(folder + targets.orElseThrow() + "/")
            || !hasClasses(folder + inputs.get() + "/"))) {
      throw error(
          folder,
          "has %s beside %s, which are a model's inputs and targets. To serve the inputs alone, name %s. %s"
              .formatted(
                  inputs.get(),
                  targets.orElseThrow(),
                  tree.nameOf(folder + inputs.get()),
                  AS_CLASSES));
    }
  }

  /**
   * Returns whether a folder of that name holds classes of pixels or of boxes, as depths are not.
   */
  public static boolean namesLabels(String name) {
    return TARGETS.test(name) && !name.matches("(?i).*(depth|target).*");
  }

  public static boolean namesInputs(String name) {
    return INPUT_NAME.matcher(name).matches() && !TARGETS.test(name);
  }

  /** Returns the subfolder that holds a model's inputs, by its name. */
  private Optional<String> inputsIn(String folder) {
    return inputsAmong(folder, tree.entries(folder).folders().stream());
  }

  /** Returns the folder of the inputs that those targets belong to, and never another split's. */
  public Optional<String> inputsFor(String targets) {
    Optional<Splits.Use> use = Splits.useOf(targets);
    String affixes = affixesOf(targets, TARGET_NAME);
    return inputsAmong(
        "",
        tree.entries("").folders().stream()
            .filter(name -> use.isEmpty() || Splits.useOf(name).map(use.get()::equals).orElse(true))
            .sorted(
                Comparator.comparing(
                        (String name) -> !affixesOf(name, INPUT_NAME).equalsIgnoreCase(affixes))
                    .thenComparing(name -> !Splits.useOf(name).equals(use))
                    .thenComparing(name -> Splits.useOf(name).orElse(Splits.Use.TRAINING))));
  }

  private Optional<String> inputsAmong(String folder, Stream<String> candidates) {
    List<String> names = tree.entries(folder).folders();
    return tree.filled(folder, candidates.filter(ClassChecks::namesInputs))
        .findFirst()
        .filter(_ -> tree.filled(folder, names.stream()).skip(FEW_FOLDERS).findAny().isEmpty());
  }

  /** Refuses targets inside a class, in a folder of their own or beside their inputs. */
  void refuseMasks(String folder) {
    FolderTree.Entries entries = tree.entries(folder);
    Set<String> stems = entries.samples().stream().map(FileNames::stem).collect(Collectors.toSet());
    List<String> masks =
        stems.stream()
            .filter(
                stem -> {
                  Matcher ending = TARGET_ENDING.matcher(stem);
                  return ending.find() && stems.contains(stem.substring(0, ending.start()));
                })
            .toList();
    Optional<String> found =
        4 * masks.size() > stems.size()
            ? masks.stream().min(Comparator.naturalOrder())
            : tree.filled(folder, entries.folders().stream().filter(TARGETS))
                .findFirst()
                .filter(_ -> inputsIn(folder).isPresent());
    if (found.isPresent()) {
      throw error(
          folder + found.get(),
          "looks like a model's target, which is no sample. Serve a manifest that names the inputs. To serve both, pass --layout classes");
    }
  }

  /** Many of Kaggle's archives hold their class folders a second time, one level down. */
  void refuseCopy(String folder) {
    List<String> names = tree.entries(folder).folders();
    for (String name : names) {
      if (tree.nameOf(folder).endsWith("/" + name + "/")
          && tree.entries(folder + name + "/").folders().stream().filter(names::contains).count()
              > Math.max(1, names.size() / 2)) {
        throw error(
            folder,
            "has a copy of its classes inside it. Name that, as in %s. If it is a class, pass --layout classes"
                .formatted(tree.nameOf(folder + name)));
      }
    }
  }

  public boolean isPinned(String name) {
    return context.classes().filter(names -> names.contains(Labels.normalize(name))).isPresent();
  }

  public boolean hasClasses(String folder) {
    List<String> names = tree.entries(folder).folders();
    return names.stream().anyMatch(this::isPinned)
        || tree.filled(folder, names.stream()).limit(2).count() > 1;
  }

  BatchbusException error(String path, String why) {
    return new BatchbusException(
        Printable.of(tree.nameOf(path).replaceFirst("/$", "") + " " + why));
  }
}
